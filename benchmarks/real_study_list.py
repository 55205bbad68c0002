"""The right-censored studies that ship with R's survival package and with lifelines.

Left out are data with delayed entry or counting-process rows (such as heart, cgd and myeloma),
left or interval censoring, no survival outcome, a handful of made-up rows, and second copies of
a study that is listed.
"""

from typing import NamedTuple


class RealDataset(NamedTuple):
    """`event` and `rows` are for `DataFrame.eval`; each of `curved` gets a smooth."""

    name: str
    time: str
    event: str
    linear: str
    curved: tuple[str, ...] = ()
    rows: str | None = None


SURVIVAL = [
    RealDataset("aml", "time", "status == 1", "x"),
    RealDataset("bladder", "stop", "event == 1", "rx + size", ("number",), "enum == 1"),
    RealDataset("capacitor", "time", "status == 1", "temperature + voltage"),
    RealDataset("cgd", "tstop", "status == 1", "treat + inherit", ("age",), "enum == 1"),
    RealDataset(
        "colon", "time", "status == 1", "rx + sex + extent", ("age", "nodes"), "etype == 2"
    ),
    RealDataset("diabetic", "time", "status == 1", "trt + laser + risk", ("age",)),
    RealDataset("flchain", "futime", "death == 1", "sex + np.log(kappa) + mgus", ("age",)),
    RealDataset("gbsg", "rfstime", "status == 1", "hormon + np.log(nodes)", ("age",)),
    RealDataset("genfan", "hours", "status == 1", "1"),
    RealDataset("hoel", "days", "outcome == 'thymic lymphoma'", "trt"),
    RealDataset("ifluid", "time", "time > 0", "voltage"),
    RealDataset("imotor", "time", "status == 1", "temp"),
    RealDataset("jasa", "futime", "fustat == 1", "surgery", ("age",)),
    RealDataset("kidney", "time", "status == 1", "sex + disease", ("age",)),
    RealDataset("lung", "time", "status == 2", "sex + ph_ecog", ("age",)),
    RealDataset("mgus", "futime", "death == 1", "sex + hgb + mspike", ("age",)),
    RealDataset("mgus2", "futime", "death == 1", "sex + mspike", ("age", "hgb")),
    RealDataset("myeloid", "futime", "death == 1", "trt + sex + flt3"),
    RealDataset("nafld1", "futime", "status == 1", "male", ("age", "bmi")),
    RealDataset("nwtco", "edrel", "rel == 1", "histol + C(stage)", ("age",)),
    RealDataset("ovarian", "futime", "fustat == 1", "rx", ("age",)),
    RealDataset("pbc", "time", "status == 2", "edema + np.log(bili) + albumin", ("age",)),
    RealDataset("rats", "time", "status == 1", "rx + sex"),
    RealDataset("rats2", "time2 - time1", "status == 1", "trt", rows="obs == 1"),
    RealDataset("retinopathy", "futime", "status == 1", "trt + type + risk"),
    RealDataset("rotterdam", "dtime", "death == 1", "size + grade + hormon", ("age", "nodes")),
    RealDataset("stanford2", "time", "status == 1", "t5", ("age",)),
    RealDataset("transplant", "futime", "event == 'ltx'", "sex + abo + year", ("age",)),
    RealDataset("udca1", "futime", "status == 1", "trt + stage", ("bili",)),
    RealDataset("valveSeat", "time", "status == 1", "1", rows="~id.duplicated()"),
    RealDataset("veteran", "time", "status == 1", "trt + celltype", ("karno",)),
]

LIFELINES = [
    # Flagged, but the log-logistic law is what misfits: our median is the Kaplan-Meier one.
    RealDataset("canadian_senators", "diff_days", "observed == 1", "1"),
    RealDataset(
        "dd", "duration", "observed == 1", "democracy + un_continent_name", ("start_year",)
    ),
    RealDataset("g3", "time", "event == 1", "group + age"),
    RealDataset("gbsg2", "time", "cens == 1", "horTh + tgrade", ("age", "pnodes", "progrec")),
    RealDataset("kidney_transplant", "time", "death == 1", "black_male + white_male", ("age",)),
    RealDataset("larynx", "time", "death == 1", "Stage_II + Stage_III + Stage_IV", ("age",)),
    RealDataset("leukemia", "t", "status == 1", "Rx + sex", ("logWBC",)),
    RealDataset(
        "lupus",
        "time_between_diagnosis_and_last_observation__years_",
        "dead == 1",
        "is_male + is_white",
        ("age_at_diagnosis",),
    ),
    RealDataset("lymph_node", "survtime", "censdead == 1", "hormone + grade", ("size", "nodes")),
    RealDataset("lymphoma", "Time", "Censor == 1", "Stage_group"),
    RealDataset("psychiatric_patients", "T", "C == 1", "sex + Age"),
    RealDataset("recur", "TIME1", "CENSOR == 1", "TREAT", ("AGE",), "EVENT == 1"),
    RealDataset("regression_dataset", "T", "E == 1", "var1 + var2", ("var3",)),
    RealDataset("rossi", "week", "arrest == 1", "fin + race + wexp + prio", ("age",)),
    RealDataset("waltons", "T", "E == 1", "group"),
]
