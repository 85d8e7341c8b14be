"""The service's settings, each from a `TILEWRIGHT_` environment variable."""

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from api.http.proxy import PREFIX
from search_spaces import FieldError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TILEWRIGHT_", env_ignore_empty=True, frozen=True)

    token: SecretStr | None = None
    private: bool = False
    """Whether reads need the token too."""
    public_url: str | None = Field(default=None, pattern=f"^https?://[^/?#]+{PREFIX.pattern}/?$")
    """Where browsers reach the service, if that is through a proxy."""
    miss_workers: int = Field(default=1, ge=1, le=256)
    miss_queue: int = Field(default=64, ge=1, le=10_000)
    miss_cache: int = Field(default=10_000, ge=1, le=10_000_000)

    @classmethod
    def from_environment(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            fault = error.errors()[0]
            raise FieldError(f"TILEWRIGHT_{fault['loc'][0]}".upper(), fault["msg"].lower()) from None
