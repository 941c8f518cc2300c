import os

import pytest
from hypothesis import HealthCheck, settings
from project import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No test may reach past this machine.
os.environ.update(HF_HUB_OFFLINE="1", DO_NOT_TRACK="1", AWS_EC2_METADATA_DISABLED="true", NO_ALBUMENTATIONS_UPDATE="1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
