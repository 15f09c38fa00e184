"""The Wayside services, the testbed and the command line."""

import os

# Both are read when grpc is first imported. Its core would log each failed handshake of each retry,
# which the services report once, in words; and no service forks without exec.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
