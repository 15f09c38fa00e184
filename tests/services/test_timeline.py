from wayside_services.reputation.timeline import KEPT_EVENTS, Timeline


def test_only_changes_are_kept_also_across_a_restart():
    timeline = Timeline([])
    for kind in ("up", "down", "down"):
        timeline.add(kind, "rsu-1", "", 1)
    timeline = Timeline(timeline.events)
    for kind in ("down", "up", "up"):
        timeline.add(kind, "rsu-1", "", 2)
    assert [(event.kind, event.round) for event in timeline.events] == [("down", 1), ("up", 2)]


def test_a_steady_offender_does_not_push_an_outage_out():
    timeline = Timeline([])
    timeline.add("down", "rsu-1", "unreachable", 1)
    for number in range(2, 1000):
        timeline.add("rejected", "vehicle-1", "too large", number)
    assert len(timeline.events) == KEPT_EVENTS
    assert (timeline.events[0].kind, timeline.events[-1].round) == ("down", 999)
