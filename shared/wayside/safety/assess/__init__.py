"""The safety case of a perception model: hazard rates on held-out drives, carried to a top event."""
