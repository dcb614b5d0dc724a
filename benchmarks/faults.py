"""How late the predictions are for faulty records and unusual machines.

    python benchmarks/faults.py [--output FOLDER] [--seeds 0 1 2] [PART ...]

A part is a subset of C-MAPSS, or `pumps`; without any, all run. It shares its C-MAPSS runs with
accuracy.py, and a second call reuses them.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pumps
import record_faults as change

from lightning_rul import CMAPSSDataModule, Predictor
from lightning_rul.model.network import RULNetwork
from lightning_rul.study import Plan, run_study

SUBSETS = ["FD001", "FD002", "FD003", "FD004"]
NEAR_FAILURE = 50
NEAR_FAILURE_IF_FAST = 20
PUMP_NEAR_FAILURE = 30
HEALTHY = 110
TRAINED_UNTIL = "2023-12-31"
PUMP_DAYS = pd.date_range("2024-03-01", periods=6, freq="55D")
Cases = Iterator[tuple[str, pd.DataFrame]]


def numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(unit=table["unit"].factorize()[0]).astype({"cycle": float})


def whole_record_cases(table: pd.DataFrame, failed: pd.DataFrame, network: RULNetwork) -> Cases:
    sensors, settings = list(network.spec.sensors), list(network.spec.settings)
    columns = [*sensors, *settings]
    back = change.rows_back(table)
    position = change.position(table)
    yield "clean", table
    for rows in (20, 50):
        yield f"all frozen for {rows} rows", change.frozen(table, sensors, rows)
    yield "49 empty rows, then one", change.overwritten(table, back.between(1, 49), columns)
    yield "empty until 30 rows ago", change.overwritten(table, back >= 30, columns)
    for rows in (50, 200, 500):
        yield f"{rows} more healthy cycles", change.healthy_first(table, rows)
    yield "a repair without a flag", change.repaired(table, failed)
    for cycles in (100, 1000):
        yield f"counter raised by {cycles}", table.assign(cycle=table["cycle"] + cycles)
    for factor in (2, 3):
        yield f"wear {factor} times as fast", change.faster(table, factor)
    for value in (-999, 0):
        yield f"first 5 rows all {value}", change.overwritten(table, position < 5, sensors, value)
    for rows in (30, 60):
        yield f"{rows} rows, renumbered", change.renumbered(table[back < rows])
    has_conditions = len(network.preprocessor.centres) > 1
    yield "rows 4 times denser", change.denser(table, 4, settings if has_conditions else [])
    yield "a gap of 60 cycles", table[~back.between(10, 69)]
    yield "10 sensors stuck for 60 rows", change.frozen(table, sensors[:10], 60)
    mixed = change.frozen(change.healthy_first(table, 100), sensors[:3], 30)
    yield "100 more cycles, 3 sensors stuck", mixed.assign(cycle=mixed["cycle"] + 300)


def sensor_cases(table: pd.DataFrame, failed: pd.DataFrame, sensor: str, setting: str) -> Cases:
    def condition(rows: pd.DataFrame) -> pd.Series:
        return rows[setting].round()  # this one tells them all apart

    by_condition = failed[sensor].groupby(condition(failed))
    z = (failed[sensor] - by_condition.transform("mean")) / by_condition.transform("std")
    towards_healthy = 1 if z.corr(failed["rul"]) > 0 else -1
    deviation = condition(table).map(by_condition.std()) * towards_healthy
    for size in (1, 2):
        yield f"one sensor steps by {size}", change.stepped(table, sensor, size * deviation, 50)
    yield "one sensor stuck", change.frozen(table, [sensor], 50)
    first_rows = change.position(table) < 5
    yield "one sensor 0 at first", change.overwritten(table, first_rows, [sensor], 0)


def scores(predictor: Predictor, table: pd.DataFrame, near: float) -> dict[str, float]:
    """Of each unit's last row. A unit is near failure with at most `near` left."""
    cap = predictor.network.spec.max_rul
    truth = table.groupby("unit")["rul"].last().clip(upper=cap)
    result = predictor.predict(table.drop(columns="rul")).set_index("unit").loc[truth.index]
    return {
        "late": (truth < result["rul_low"])[truth <= near].mean(),
        "coverage": truth.between(result["rul_low"], result["rul_high"]).mean(),
        "healthy low": result["rul_low"][truth >= HEALTHY].median(),
        "healthy critical": (result["health"] == "critical")[truth >= HEALTHY].mean(),
        "bias": (result["rul"] - truth).mean(),
        "rmse": ((result["rul"] - truth) ** 2).mean() ** 0.5,
        "width": (result["rul_high"] - result["rul_low"]).mean(),
        "noted": (result["note"] != "").mean(),
    }


def engine_scores(predictor: Predictor, table: pd.DataFrame, failed: pd.DataFrame) -> pd.DataFrame:
    """A row for each case of `table` and, where it concerns one sensor, for each of those.

    `failed` has whole lives. They show how each sensor wears, and go before a repair.
    """
    spec = predictor.network.spec
    table, failed = (numbered(t[["unit", "cycle", "rul", *spec.columns]]) for t in (table, failed))
    found = {}
    for case, rows in whole_record_cases(table, failed, predictor.network):
        near = NEAR_FAILURE_IF_FAST if "as fast" in case else NEAR_FAILURE
        found[case, ""] = scores(predictor, rows, near)
    for sensor in spec.sensors:
        for case, rows in sensor_cases(table, failed, sensor, spec.settings[0]):
            found[case, sensor] = scores(predictor, rows, NEAR_FAILURE)
    return pd.DataFrame(found).T.rename_axis(["case", "sensor"])


def pumps_on_several_days(table: pd.DataFrame) -> pd.DataFrame:
    """Each pump's rows up to each of the `PUMP_DAYS`, as a unit of its own. All end on one day."""
    count = table["unit"].nunique()
    parts = []
    for number, day in enumerate(PUMP_DAYS):
        rows = table[table["date"] <= day]
        dates = rows["date"] + (PUMP_DAYS[-1] - day)
        parts.append(rows.assign(unit=rows["unit"] + count * number, date=dates))
    return pd.concat(parts, ignore_index=True)


def pump_cases(table: pd.DataFrame) -> Cases:
    back = change.rows_back(table)
    vibration = table["vibration"]
    yield "clean", table
    yield "vibration frozen for 60 days", change.frozen(table, ["vibration"], 60)
    yield "all frozen for 20 days", change.frozen(table, pumps.SENSORS, 20)
    low = vibration.mask(back < 60, 0.75 * vibration)
    yield "vibration 25% low for 60 days", table.assign(vibration=low)
    yield "vibration always 25% low", table.assign(vibration=0.75 * vibration)
    all_low = {name: 0.8 * table[name] for name in pumps.SENSORS}
    yield "all always 20% low", table.assign(**all_low)
    running = table[table.groupby("unit")["rul"].transform("last") > 0]
    last = running[change.rows_back(running) == 0]
    idle = [last.assign(date=last["date"] + pd.Timedelta(days=days)) for days in (1, 2, 3)]
    yield "3 idle days", pd.concat([running, pd.concat(idle).assign(**pumps.AT_REST)])
    repairs = table["failed"][::-1].groupby(table["unit"]).cumsum()[::-1]
    yield "the last repair not flagged", table.assign(failed=table["failed"] * (repairs != 1))
    this_life = table[repairs == 0]
    wrong_date = this_life["date"].mask(change.position(this_life) == 5, pd.Timestamp("1970-01-01"))
    yield "one row dated 1970", this_life.assign(date=wrong_date)


def last_weeks(table: pd.DataFrame) -> pd.DataFrame:
    """Each life that fails after training, as a unit of its own, up to a day in its last week."""
    starts = table.groupby("unit")["failed"].shift(fill_value=1)
    table = table.assign(unit=starts.cumsum())
    lives = table.groupby("unit")
    fails_later = (lives["date"].transform("last") > TRAINED_UNTIL) & lives["failed"].transform(
        "any"
    )
    return table[fails_later & (table["rul"] >= table["unit"] % 7)]


def pump_model(table: pd.DataFrame, name: str, folder: Path, seed: int) -> Predictor:
    path = folder / f"{name}.parquet"
    table[table["date"] <= TRAINED_UNTIL].drop(columns="rul").to_parquet(path)
    options = {"data.table": str(path), "data.failed_column": "failed"}
    run_study(Plan("fleet.yaml", options, seeds=[seed]), folder / name, progress=lambda _: None)
    return Predictor.load(newest_run(folder / name, "*", seed))


def pump_scores(folder: Path, seed: int) -> pd.DataFrame:
    table = pumps.plant()
    predictor = pump_model(table, "pumps", folder, seed)
    found = {
        (case, ""): scores(predictor, rows, PUMP_NEAR_FAILURE)
        for case, rows in pump_cases(pumps_on_several_days(table))
    }
    predictor = pump_model(pumps.plant(most_idle=4), "flagged_late", folder, seed)
    found["trained on failures flagged late", ""] = scores(predictor, last_weeks(table), 7)
    return pd.DataFrame(found).T.rename_axis(["case", "sensor"])


def newest_run(folder: Path, prefix: str, seed: int) -> Path:
    return max(folder.glob(f"runs/{prefix}@*_seed{seed}"), key=lambda run: run.stat().st_mtime)


def part_scores(part: str, folder: Path, seed: int) -> pd.DataFrame:
    if part == "pumps":
        return pump_scores(folder, seed)
    plan = Plan(variants={"default": None}, subsets=[part], seeds=[seed])
    run_study(plan, folder, progress=lambda _: None)
    predictor = Predictor.load(newest_run(folder, f"{part}_default", seed))
    data = CMAPSSDataModule(part)
    return engine_scores(predictor, data.report_table(), data.fleet.to_table())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=[*SUBSETS, "pumps"])
    parser.add_argument("--output", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    given = parser.parse_args()
    folder = given.output.absolute()
    folder.mkdir(parents=True, exist_ok=True)

    for part in given.parts:
        runs = pd.concat({seed: part_scores(part, folder, seed) for seed in given.seeds})
        by_sensor = runs.groupby(["case", "sensor"], sort=False).mean().groupby("case", sort=False)
        table = by_sensor.median()
        table.insert(1, "worst sensor", by_sensor["late"].max())
        table.insert(2, "worst run", runs.groupby("case")["late"].max())
        print(part, table.round(2).to_string(na_rep=""), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
