"""Where things lie in a fleet's folder and in each member's."""

from dataclasses import dataclass
from pathlib import Path

AUTHORITY = "ca"


@dataclass(frozen=True)
class MemberFolder:
    """One member's credentials, which may be read-only, and its `state`, which it writes."""

    path: Path

    @property
    def ca_certificate(self) -> Path:
        return self.path / "ca.pem"

    @property
    def certificate(self) -> Path:
        return self.path / "certificate.pem"

    @property
    def key(self) -> Path:
        return self.path / "key.pem"

    @property
    def fleet_file(self) -> Path:
        return self.path / "fleet.json"

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def sealing_key(self) -> Path:
        """An RSU's."""
        return self.path / "sealing-key.pem"

    @property
    def ledger(self) -> Path:
        """An RSU's."""
        return self.state / "ledger.json"

    @property
    def token(self) -> Path:
        """The reputation service's, for its REST API."""
        return self.path / "token"

    @property
    def first_model(self) -> Path:
        """The reputation service's."""
        return self.path / "first-model.safetensors"

    @property
    def first_model_hash(self) -> Path:
        """In the first model's stead, where the credentials must be small."""
        return self.path / "first-model.hash"

    @property
    def delivered_first_model(self) -> Path:
        """Where the first model is then copied to."""
        return self.state / self.first_model.name

    @property
    def store_settings(self) -> Path:
        """The reputation service's, with the password of a Redis that Wayside sets up."""
        return self.path / "store.toml"

    @property
    def deny_list(self) -> Path:
        """The CA's."""
        return self.path / "deny-list.bin"
