import json

import pytest

from tests.explorer.test_explorer_answers import text

pytestmark = pytest.mark.slow


def test_every_run_of_release_0_1_has_its_pages(admin, folder):
    recorded = json.loads((folder / "format-1" / "answers.json").read_text())
    history = text(admin.get("/dags/earlier/history"))
    for run_id, answers in recorded.items():
        assert run_id[:8] in history
        assert "five" in text(admin.get("/dags/earlier/run", params={"run": run_id}))  # the rejected row
        user_page = text(admin.get("/dags/earlier/user", params={"run": run_id, "id": "u1"}))
        assert answers["recommend"]["u1"][0]["title"] in user_page
        item_page = text(admin.get("/dags/earlier/item", params={"run": run_id, "id": "i3"}))
        assert answers["similar"]["i3"][0]["title"] in item_page
