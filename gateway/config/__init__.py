"""Settings: what they are, where they come from and how they are checked."""

from gateway.config.settings import Backend, Limits, Model, Profile, Settings, Timeouts
from gateway.config.sources import load_settings

__all__ = ["Backend", "Limits", "Model", "Profile", "Settings", "Timeouts", "load_settings"]
