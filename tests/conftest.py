import os

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # On busy cores, torch's threads spend their time waiting.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
