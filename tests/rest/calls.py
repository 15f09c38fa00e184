"""Calling a fleet's REST API where the status and the headers matter."""

import httpx

CONTROLS = {
    ("GET", "/v1/model"),
    ("POST", "/v1/training/pause"),
    ("POST", "/v1/training/resume"),
    ("PUT", "/v1/deny-list"),
}


_QUERIES = {"/v1/summaries": "?round=1&round={}&reputations=true"}


def caller(fleet, **headers):
    return httpx.Client(base_url=fleet.client.url, headers=headers, timeout=60, trust_env=False)


def operations(fleet, number=1):
    """The method and a valid URL of everything that the service describes, so no new path goes untested."""
    return [
        (method.upper(), path.format(number=number, name="vehicle-1") + _QUERIES.get(path, "").format(number))
        for path, methods in fleet.client.get("/openapi.json")["paths"].items()
        for method in methods
    ]


def v1_operations(fleet):
    return [(method, url) for method, url in operations(fleet) if url.startswith("/v1")]


def pause(fleet):
    fleet.client.request("POST", "/v1/training/pause")


def resume(fleet):
    fleet.client.request("POST", "/v1/training/resume")
