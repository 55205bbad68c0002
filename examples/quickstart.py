"""Analyse the German Breast Cancer Study Group's trial: python examples/quickstart.py"""

import pandas as pd

from smaftsvm import SemiparamAFT, datasets

gbsg = datasets.load_gbsg()
formula = "Surv(rfstime, status) ~ hormon + np.log(nodes) + s(age)"
results = SemiparamAFT.from_formula(formula, data=gbsg).fit()
print(results.summary())

print("\nTime to recurrence or death at each age, as a ratio to that at 50:")
curve = results.smooth_frame("s(age)", at=[30, 40, 50, 60, 70], reference=50)
print(curve[["age", "time_ratio", "ci_lower", "ci_upper"]].round(2).to_string(index=False))

print("\nChance of five years without recurrence, at age 50 with three positive nodes:")
patients = pd.DataFrame({"hormon": [0, 1], "nodes": 3, "age": 50}, index=["no therapy", "therapy"])
survival = results.get_prediction(patients).survival(5 * 365)
print(survival[["survival", "ci_lower", "ci_upper"]].round(2))
