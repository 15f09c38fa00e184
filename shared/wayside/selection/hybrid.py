from wayside.selection.evidence import Evidence, Scores, Verdict


def judge(evidence: Evidence, smallest: int) -> dict[str, Verdict]:
    return {vehicle: Verdict(Scores(), None, 0.0) for vehicle in evidence.updates}
