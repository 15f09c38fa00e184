"""Small fleets for the tests, with a stand-in for training."""
