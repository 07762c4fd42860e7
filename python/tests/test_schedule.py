"""`meshwright.schedule`. The C++ unit tests have the formulas and the verifier's messages."""

import pytest

from meshwright.schedule import Schedule


@pytest.mark.parametrize(
    ("name", "chunks", "seconds"),
    [("1f1b", 1, 33), ("interleaved", 2, 28.5), ("zb-h1", 1, 27), ("zb-v", 2, 25.5)],
)
def test_play(name, chunks, seconds):
    cost = dict.fromkeys(["forward_s", "input_gradient_s", "weight_gradient_s"], 1 / chunks)
    step = Schedule(name, 4, 8, chunks).play([cost] * 4 * chunks, timeline=True)
    assert step.step_s == seconds == max(row[-1].end_s for row in step.timeline)
    assert step.bubble == pytest.approx(1 - 24 / seconds)
    assert step.busy_s == [24] * 4


def test_memory():
    cost = {"forward_s": 1, "saved_bytes": 10, "resident_bytes": 100, "transient_bytes": 1}
    assert Schedule("1f1b", 2, 4).play([cost] * 2).peak_bytes == [121, 111]


def test_actions():
    actions = Schedule("1f1b", 2, 1).actions(1)
    assert list(map(str, actions)) == ["1RECV_F0", "1F0", "1B0", "1SEND_B0"]
    assert [action.peer for action in actions] == [0, None, None, 0]


def test_files(tmp_path):
    path = tmp_path / "schedule.csv"
    Schedule("zb-v", 2, 3).save(path)
    loaded = Schedule.load(path)
    assert (loaded.rank_of_stage, loaded.microbatches) == ((0, 1, 1, 0), 3)
    path.write_text("0F0,0I0\n")
    with pytest.raises(ValueError, match=r"schedule\.csv: rank 0 never runs 0W0"):
        Schedule.load(path)


def test_bad_arguments():
    with pytest.raises(ValueError, match="'zb' is none of the schedules gpipe, 1f1b"):
        Schedule("zb", 2, 2)
    with pytest.raises(ValueError, match="has two chunks on each rank, not 3"):
        Schedule("zb-v", 2, 2, 3)
    with pytest.raises(ValueError, match="has 2 stages, not 1"):
        Schedule("gpipe", 2, 2).play([{"forward_s": 1}])
    with pytest.raises(ValueError, match="forward_s of stage 0 cannot be -1"):
        Schedule("gpipe", 1, 2).play([{"forward_s": -1}])


@pytest.mark.parametrize("name", ["1f1b", "interleaved", "zb-h1", "zb-v", "dualpipe-v"])
def test_pytorch_reads_ours(name):
    theirs = pytest.importorskip("torch.distributed.pipelining.schedules")
    schedule = Schedule(name, 4, 8)
    rows = [line.split(",") for line in schedule.to_csv().splitlines()]
    order = {rank: list(map(theirs._Action.from_str, row)) for rank, row in enumerate(rows)}
    homes = theirs._validate_schedule(order, 4, len(schedule.rank_of_stage), 8)
    assert homes == dict(enumerate(schedule.rank_of_stage))


@pytest.mark.parametrize("name", ["interleaved", "zb-v", "dualpipe-v"])
def test_the_table_is_the_timeline(name):
    schedule = Schedule(name, 2, 4, 2)
    stages = [{"forward_s": 1 + stage, "weight_gradient_s": 2} for stage in range(4)]
    rows = schedule.play(stages, timeline=True).timeline
    expected = [(*action[:3], start, end) for row in rows for action, start, end in row]
    assert schedule.tabulate(stages).tolist() == expected
