"""The reputation service: leads the rounds, keeps their record, and serves the REST API."""
