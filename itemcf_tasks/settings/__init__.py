"""The settings, declared in groups. Users see one flat model, and each job sees only its own group."""

from itemcf_tasks.settings.fields import SECTIONS
from itemcf_tasks.settings.model import (
    MAHOUT_PROFILE,
    OPERATIONAL,
    SHORT_FLAGS,
    Settings,
    explain,
    make_settings,
    section_of,
    setting_name,
    unknown_name,
)
from itemcf_tasks.settings.reading import SIDE_FILES
from itemcf_tasks.settings.similarity import MEASURES

__all__ = [
    "MAHOUT_PROFILE",
    "MEASURES",
    "OPERATIONAL",
    "SECTIONS",
    "SHORT_FLAGS",
    "SIDE_FILES",
    "Settings",
    "explain",
    "make_settings",
    "section_of",
    "setting_name",
    "unknown_name",
]
