"""Public datasets, unchanged from R's survival package (LGPL-2.0-or-later) and lifelines (MIT)."""

from importlib.resources import files

import pandas as pd


def _read_csv(name: str) -> pd.DataFrame:
    with (files("smaftsvm.datasets") / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def load_gbsg() -> pd.DataFrame:
    """Load the German Breast Cancer Study Group's trial: 686 node-positive patients.

    Returns
    -------
    DataFrame
        The outcome is ``Surv(rfstime, status)``: days to recurrence or death, with `status` 0
        for a patient last seen alive and free of recurrence. The other columns are `pid`, `age`
        (years), `meno` (1 after the menopause), `size` (mm), `grade`, `nodes` (positive lymph
        nodes), `pgr` and `er` (progesterone and oestrogen receptors, fmol/l) and `hormon` (1 for
        hormonal therapy).

    References
    ----------
    Royston, P. and Altman, D. (2013). External validation of a Cox prognostic model: principles
    and methods. *BMC Medical Research Methodology*, 13, 33.

    The copy is from R's survival package, by Terry Therneau, under the LGPL (2 or later).
    """
    return _read_csv("gbsg")


def load_lung() -> pd.DataFrame:
    """Load the North Central Cancer Treatment Group's 228 patients with advanced lung cancer.

    Returns
    -------
    DataFrame
        The outcome is ``Surv(time, status == 2)``: days to death, with `status` 1 for a censored
        patient. The other columns are `inst` (institution), `age` (years), `sex` (1 male,
        2 female), `ph.ecog` (ECOG score, 0 is best), `ph.karno` and `pat.karno` (Karnofsky score
        by the physician and the patient, 100 is best), `meal.cal` (calories at meals) and
        `wt.loss` (pounds lost in six months). Some values are missing. In a formula, write a
        dotted name as ``Q("ph.ecog")``.

    References
    ----------
    Loprinzi, C. L. et al. (1994). Prospective evaluation of prognostic variables from
    patient-completed questionnaires. *Journal of Clinical Oncology*, 12(3), 601-607.

    The copy is from R's survival package, by Terry Therneau, under the LGPL (2 or later).
    """
    return _read_csv("lung")


def load_veteran() -> pd.DataFrame:
    """Load the Veterans' Administration lung cancer trial: 137 patients on two regimens.

    Returns
    -------
    DataFrame
        The outcome is ``Surv(time, status)``. The other columns are `trt` (1 standard, 2 test),
        `celltype`, `karno` (Karnofsky score, 100 is best), `diagtime` (months from diagnosis to
        randomisation), `age` (years) and `prior` (10 after earlier therapy, otherwise 0).

    References
    ----------
    Kalbfleisch, J. D. and Prentice, R. L. (1980). *The Statistical Analysis of Failure Time
    Data*. Wiley, New York.

    The copy is from R's survival package, by Terry Therneau, under the LGPL (2 or later).
    """
    return _read_csv("veteran")


def load_heart() -> pd.DataFrame:
    """Load the Stanford heart transplant programme's waiting list: 103 patients in 172 rows.

    Returns
    -------
    DataFrame
        The outcome is ``Surv(start, stop, event)`` with ``id="id"``: days from acceptance to
        death. A patient's second row begins at the `transplant`. The other columns are `age`
        (years, less 48), `year` (of acceptance, from November 1967) and `surgery` (1 after an
        earlier bypass).

    References
    ----------
    Crowley, J. and Hu, M. (1977). Covariance analysis of heart transplant survival data.
    *Journal of the American Statistical Association*, 72, 27-36.

    The copy is from R's survival package, by Terry Therneau, under the LGPL (2 or later).
    """
    return _read_csv("heart")


def load_mgus2() -> pd.DataFrame:
    """Load the Mayo Clinic's 1,384 patients with monoclonal gammopathy.

    Returns
    -------
    DataFrame
        ``Surv(futime, death)`` is months from diagnosis to death, and ``Surv(ptime, pstat)`` to a
        plasma cell malignancy. The other columns are `id`, `age` (years at diagnosis), `sex`,
        `dxyr` (year of diagnosis), `hgb` (haemoglobin), `creat` (creatinine) and `mspike` (size of
        the serum spike). Some values are missing.

    References
    ----------
    Kyle, R. et al. (2002). A long-term study of prognosis in monoclonal gammopathy of
    undetermined significance. *New England Journal of Medicine*, 346, 564-569.

    The copy is from R's survival package, by Terry Therneau, under the LGPL (2 or later).
    """
    return _read_csv("mgus2")


def load_nwtco() -> pd.DataFrame:
    """Load the National Wilms' Tumor Study's 4,028 children, most of whom never relapse.

    Returns
    -------
    DataFrame
        The outcome is ``Surv(edrel, rel)``: days to relapse. The other columns are `seqno`,
        `histol` and `instit` (histology by the central and the local laboratory, coded 1 and 2),
        `stage`, `study`, `age` (months) and `in.subcohort`.

    References
    ----------
    Breslow, N. E. and Chatterjee, N. (1999). Design and analysis of two-phase studies with binary
    outcome applied to Wilms tumour prognosis. *Applied Statistics*, 48, 457-468.

    The copy is from R's survival package, by Terry Therneau, under the LGPL (2 or later).
    """
    return _read_csv("nwtco")


def load_nephropathy() -> pd.DataFrame:
    """Load the years from the onset of diabetes to kidney disease, in 731 patients.

    Returns
    -------
    DataFrame
        The outcome is ``Surv(left, right, type="interval2")``, and the covariate is `gender`.

    References
    ----------
    Borch-Johnsen, K., Andersen, P. and Deckert, T. (1985). The effect of proteinuria on relative
    mortality in Type I (insulin-dependent) diabetes mellitus. *Diabetologia*, 28, 590-596.

    The copy is lifelines' ``load_diabetes``, by Cameron Davidson-Pilon, under the MIT licence.
    """
    return _read_csv("nephropathy")
