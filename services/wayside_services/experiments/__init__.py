"""The paper's tables and the attack table, from fleets that are played in one process."""
