"""The named fault stories in stories/."""

import pytest

from tests.simulation.story import STORIES, Story
from tests.simulation.world import World


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    story = Story.read(name)
    world = World(story)
    try:
        world.run()
    finally:
        print(*world.trace_lines(), sep="\n")

    assert [fault for fault in story.faults if fault not in world.struck] == []
    lines = iter(world.trace_lines())
    for part in story.trace:
        assert any(part in line for line in lines), f"the trace lacks {part!r} at its place"
    for expected in story.rounds:
        record = world.referee.records[expected.number]
        exact = {"state", "selected", "absent", "rsus", "wrong_rsus", "verified"}
        wanted = expected.model_dump(include=exact, exclude_none=True)
        assert record.model_dump(include=set(wanted)) == wanted
        assert expected.reason in (record.reason or "")
        assert record.rejected.keys() == expected.rejected.keys()
        assert all(part in record.rejected[vehicle] for vehicle, part in expected.rejected.items())
        assert {v: record.scores[v].model_age for v in expected.model_ages} == expected.model_ages
        assert [v for v, score in record.scores.items() if score.reputation < 0.5] == expected.lowered
        assert record.seconds <= expected.within_s
