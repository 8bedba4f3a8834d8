"""The simulation of many cores. Nothing here judges a time."""

import os

import onnx
import pytest

from tests.bench import scaling
from tests.bench.networks import vit
from tests.bench.test_compare import rows_of


@pytest.mark.parametrize(
    ("tasks", "workers", "seconds"),
    [
        ([1, 1, 1, 1], 1, 4),
        ([1, 1, 1, 1], 2, 2),
        ([1, 1, 1, 1], 3, 2),
        ([1, 1, 1, 1], 64, 1),
        # The second worker ends its own two, and takes the first one's other task.
        ([5, 2, 1, 1], 2, 5),
        # Nobody shares a task.
        ([1, 1, 1, 9], 2, 10),
    ],
)
def test_workers_take_their_own_tasks_and_then_what_is_left(tasks, workers, seconds):
    assert scaling.replay(tasks, workers) == seconds


def test_a_step_pays_for_its_serial_part_and_a_barrier_for_each_loop():
    step = scaling.Step("Conv", alone=3, loops=[[10] * 8, [10] * 2])
    assert scaling.step_seconds(step, workers=8, barrier=0.5) == 3 + (10 + 2) + (10 + 0.5)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_report_labels_its_figures_as_simulated(tmp_path, capsys):
    onnx.save(vit(depth=1, width=32, heads=2), tmp_path / "vit.onnx")
    assert scaling.main([str(tmp_path / "vit.onnx"), "--rounds", "1"]) == 0
    report = capsys.readouterr().out
    assert rows_of(report, "Model")[0][-3] == "Simulated efficiency on 16"
    assert [cell[-1] for cell in rows_of(report, "vit.onnx")[0][2:]] == ["%"] * 5
