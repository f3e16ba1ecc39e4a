"""Signing in, in a browser. The Airflow of these tests is under a base URL."""

import time
from urllib.parse import urlencode

import jwt
import pytest
from playwright.sync_api import expect

from tests.explorer.conftest import JWT_SECRET, sign_in
from tests.explorer.stores import ODD_USER

pytestmark = pytest.mark.slow


def expire_session(page):
    """Gives the browser the token that it would hold once the session has run out."""
    [cookie] = [cookie for cookie in page.context.cookies() if cookie["name"] == "_token"]
    header = jwt.get_unverified_header(cookie["value"])
    claims = jwt.decode(cookie["value"], JWT_SECRET, [header["alg"]], options={"verify_aud": False})
    expired = jwt.encode(claims | {"exp": int(time.time()) - 3600}, JWT_SECRET, header["alg"], header)
    page.context.add_cookies([cookie | {"value": expired}])


def hold_back_polls(page):
    """Airflow's own page would notice an expiry at its next poll, and take the whole tab to sign-in first."""

    def pass_on(route):
        if route.request.frame != page.main_frame:
            route.continue_()

    page.route("**/*", pass_on)


def test_a_link_leads_to_sign_in_and_back_and_so_does_an_expired_session(visitor, airflow):
    link = f"{airflow}/itemcf/dags/shop/user?{urlencode({'id': ODD_USER})}"
    visitor.goto(link)
    sign_in(visitor, "shopkeeper")
    expect(visitor.locator("h1")).to_have_text(f"User {ODD_USER}")
    assert visitor.url == link

    expire_session(visitor)
    visitor.get_by_label("User id").fill("u1")
    visitor.keyboard.press("Enter")
    sign_in(visitor, "shopkeeper")
    expect(visitor.locator("h1")).to_have_text("User u1")


def test_a_session_that_was_signed_out_elsewhere_leads_to_sign_in(visitor, airflow):
    visitor.goto(f"{airflow}/itemcf/dags/shop/history")
    sign_in(visitor, "shopkeeper")
    expect(visitor.locator("h1")).to_have_text("History")
    cookies = visitor.context.cookies()
    visitor.request.get(f"{airflow}/api/v2/auth/logout")
    visitor.context.add_cookies(cookies)
    visitor.get_by_role("link", name="Users").click()
    sign_in(visitor, "shopkeeper")
    expect(visitor.locator("h1")).to_have_text("Users")


def test_a_session_that_expires_inside_airflows_page_leads_to_sign_in(visitor, airflow):
    visitor.goto(f"{airflow}/plugin/itemcf-explorer")
    sign_in(visitor, "shopkeeper")
    explorer = visitor.frame_locator("iframe")
    expect(explorer.locator("h1")).to_contain_text("Run of")
    hold_back_polls(visitor)
    expire_session(visitor)
    explorer.get_by_role("link", name="History").click()
    sign_in(explorer, "shopkeeper")
    expect(explorer.locator("h1")).to_have_text("History")


def test_a_dag_that_the_user_may_not_read_is_refused_with_a_page(visitor, airflow):
    link = f"{airflow}/itemcf/dags/big/run"
    visitor.goto(link)
    sign_in(visitor, "shopkeeper")
    expect(visitor.locator("h1")).to_have_text("You may not read this DAG")
    assert visitor.goto(link).status == 403
    expect(visitor.locator("h1")).to_have_css("font-size", "20px")  # The page is styled, without the style sheet.
    visitor.get_by_role("link", name="Go to the explorer").click()
    expect(visitor.locator("h1")).to_contain_text("Run of 2026-01-09")


def test_the_json_routes_refuse_in_json(client):
    for user, status in ((None, 401), ("outsider", 403)):
        answer = client(user).get("/dags/shop/api/user?id=u1")
        assert answer.status_code == status
        assert answer.json()["detail"]
        assert "refresh" not in answer.headers
