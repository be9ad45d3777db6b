"""Servers that are slow, busy, broken or merely unusual."""

import gzip
from threading import Event

import pytest
from bulk_builders import Reply, connected, cut, downloads, held, outcome, pull

from oncorisk.core.errors import InputError
from oncorisk.ingest.bulk.patience import retry_after

PAGE = b"<html>\xff Bad gateway, Jane Doe</html>"


def ranges(ehr):
    return [each.headers["Range"] for each in ehr.seen("file") if each.path.endswith("Observation")]


def test_it_waits_as_long_as_it_is_told_in_seconds_or_by_the_servers_clock(site, ehr, waits):
    in_two_hours = {"Date": "Mon, 01 Jan 2001 00:00:00 GMT", "Retry-After": "Mon, 01 Jan 2001 02:00:00 GMT"}
    ehr.upset("kickoff", Reply(429, headers={"Retry-After": "90"}))
    ehr.upset("status", Reply(202, headers=in_two_hours), Reply(429, PAGE, {"Retry-After": "30"}))
    pull(site)
    assert waits == [90, 7200, 30]
    assert held(site).keys() == ehr.records.keys()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1.5", 1.5), ("-5", 0), ("nan", 0), ("Mon, 01 Jan 2001 00:00:00 GMT", 0), ("soon", None), ("", None)],
)
def test_odd_retry_after_values(text, seconds):
    assert retry_after({"Retry-After": text}) == seconds


def test_polling_backs_off_to_a_minute(site, ehr, waits):
    ehr.upset("status", *[Reply(202)] * 9)
    pull(site)
    least = [1, 2, 4, 8, 16, 32, 60, 60, 60]
    assert all(low <= wait <= 1.25 * low for low, wait in zip(least, waits, strict=True))


def test_a_wait_past_the_limit_ends_at_once_and_the_next_pull_goes_on(site, ehr, waits):
    ehr.upset("status", Reply(202, headers={"Retry-After": "86400"}))
    with pytest.raises(InputError, match="max_hours"):
        pull(site)
    pull(site)
    assert (waits, len(ehr.seen("kickoff"))) == ([], 1)
    assert held(site).keys() == ehr.records.keys()


@pytest.mark.parametrize("step", ["discovery", "token", "kickoff", "status", "file", "delete"])
def test_passing_errors_are_outlasted_whatever_their_body(site, ehr, step):
    ehr.upset(step, Reply(502, PAGE), Reply(500, outcome("timeout")), Reply(500, b"[1]"))
    pull(site)
    assert held(site).keys() == ehr.records.keys()
    assert ehr.jobs == {}


@pytest.mark.parametrize("reply", [Reply(502, PAGE), Reply(500, outcome("transient"))])
def test_tries_are_bounded_and_the_export_is_kept(site, ehr, capsys, reply):
    ehr.upset("status", *[reply] * 9)
    with pytest.raises(InputError, match=f"HTTP {reply.status}") as error:
        pull(site)
    assert (len(ehr.seen("status")), len(ehr.jobs)) == (4, 1)
    assert "Jane" not in str(error.value) + capsys.readouterr().err
    ehr.faults.clear()
    pull(site, restart=True)
    assert (len(ehr.seen("kickoff")), ehr.jobs) == (2, {})


@pytest.mark.parametrize(
    "replies",
    [
        [Reply(500, outcome("processing"))],
        *([Reply(status, outcome("exception"))] * 4 for status in (500, 404)),
    ],
)
def test_a_failed_export_is_deleted_so_that_the_next_can_start(site, ehr, replies):
    ehr.upset("status", *replies)
    with pytest.raises(InputError, match=f"HTTP {replies[0].status}"):
        pull(site)
    assert ehr.jobs == {}
    pull(site)
    assert held(site).keys() == ehr.records.keys()


@pytest.mark.parametrize("body", [PAGE, {"output": []}, {"transactionTime": "yesterday"}])
def test_a_200_that_is_no_manifest_loses_nothing(site, ehr, body):
    ehr.upset("status", Reply(200, body))
    with pytest.raises(InputError, match="not a Bulk Data manifest"):
        pull(site)
    pull(site)
    assert len(ehr.seen("kickoff")) == 1


def test_a_passing_warning_does_not_make_an_error_pass(site, ehr):
    issues = outcome("incomplete", "warning")["issue"] + outcome("invalid")["issue"]
    ehr.upset("kickoff", Reply(400, {"issue": issues}))
    with pytest.raises(InputError, match="HTTP 400"):
        pull(site)


def test_a_refused_kick_off_says_why(site, ehr):
    ehr.upset("kickoff", Reply(400, outcome("not-supported", words="No such type:\x1b Obs")))
    with pytest.raises(InputError, match=r"400 Bad Request \(not-supported\).*No such type:  Obs"):
        pull(site)


def test_a_failed_delete_is_repeated_before_the_next_export(site, ehr):
    ehr.upset("delete", *[Reply(503)] * 4)
    pull(site)
    assert (len(ehr.jobs), downloads(site)) == (1, [])
    pull(site)
    assert ehr.jobs == {}
    assert "_since" in ehr.seen("kickoff")[1].query


def test_a_manifest_in_pages_with_relative_links(site, ehr):
    def first_page(reply):
        first, *others = [
            each | {"url": each["url"].removeprefix(ehr.origin)} for each in reply.body["output"]
        ]
        ehr.upset("status", Reply(200, reply.body | {"output": others}))
        return Reply(200, reply.body | {"output": [first], "link": [{"relation": "next", "url": "page-2"}]})

    ehr.upset("status", first_page)
    pull(site)
    assert held(site).keys() == ehr.records.keys()


@pytest.mark.parametrize("gzips", [False, True])
def test_a_download_that_keeps_being_cut_goes_on_from_where_it_stopped(site, ehr, gzips):
    ehr.gzips = gzips
    ehr.upset("file", None, None, *[cut(40)] * 6)
    pull(site)
    assert ranges(ehr) == [None, *(f"bytes={40 * n}-" for n in range(1, 7))]
    assert held(site)["Observation/ldl-49"] == 149


def test_without_a_validator_a_cut_download_starts_over(site, ehr):
    ehr.tags = False
    ehr.upset("file", None, None, *[cut(40)] * 5)
    with pytest.raises(InputError, match="connection"):
        pull(site)
    pull(site)
    assert ranges(ehr) == [None] * 6
    assert len(ehr.seen("file")) == 8


def test_a_file_that_changed_between_tries_is_not_spliced(site, ehr):
    def change(reply):
        ehr.files = {path: content.replace(b": 100,", b": 7,") for path, content in ehr.files.items()}
        return cut(1000)(reply)

    ehr.upset("file", None, None, change)
    pull(site)
    assert held(site)["Observation/ldl-0"] == 7


@pytest.mark.parametrize(
    "fault",
    [
        cut(1000, unframed=True),
        lambda reply: cut(reply.body.index(b"\n") + 1, unframed=True)(reply),
        Reply(200, PAGE),
        Reply(200),
        lambda reply: Reply(200, reply.body[:100] + bytes(20) + reply.body[120:]),
    ],
)
def test_a_file_that_only_seems_finished_is_fetched_again(site, ehr, fault):
    ehr.upset("file", None, None, fault)
    pull(site)
    assert held(site).keys() == ehr.records.keys()


@pytest.mark.parametrize("fault", [cut(1000, unframed=True), Reply(200, PAGE), Reply(404)])
def test_a_file_that_stays_wrong_keeps_since_where_it_was(site, ehr, fault):
    ehr.upset("file", None, None, fault, fault)
    with pytest.raises(InputError, match="not whole"):
        pull(site)
    assert "Condition/cancer-p1" in held(site)
    pull(site)
    assert held(site).keys() == ehr.records.keys()


def test_an_empty_file_without_a_count_is_no_damage(site, ehr):
    ehr.files["/files/empty"] = b""
    empty = {"type": "Procedure", "url": "/files/empty"}
    ehr.upset("status", lambda reply: Reply(200, reply.body | {"output": [*reply.body["output"], empty]}))
    pull(site)
    assert held(site).keys() == ehr.records.keys()


def test_expired_links_are_renewed_and_finished_files_kept(site, ehr):
    def renewed(reply):
        output = [each | {"url": each["url"] + "-2"} for each in reversed(reply.body["output"])]
        return Reply(200, reply.body | {"output": output})

    ehr.upset("status", None, renewed)
    ehr.upset("file", None, Reply(403, b"<Error>Request has expired</Error>"))
    pull(site)
    assert [each.query["signature"] for each in ehr.seen("file")] == [["secret-link"]] * 2 + [
        ["secret-link-2"]
    ] * 2
    assert held(site).keys() == ehr.records.keys()


def test_a_silent_server_is_not_awaited_for_ever(site, ehr):
    ehr.upset("status", cut(5, hold=(release := Event())))
    with pytest.raises(InputError, match="ReadTimeout"):
        pull(connected(site, ehr, timeout_seconds=1, attempts=1))
    release.set()


def test_an_answer_that_expands_without_end_is_refused(site, ehr):
    ehr.upset("status", Reply(200, gzip.compress(bytes(65 << 20), 1), {"Content-Encoding": "gzip"}))
    with pytest.raises(InputError, match="over 64 MB"):
        pull(site)


def test_a_download_is_continued_by_its_date_when_it_has_no_tag(site, ehr):
    def rest(reply):
        size = len(reply.body)
        return Reply(206, reply.body[40:], {"Content-Range": f"bytes 40-{size - 1}/{size}"})

    ehr.tags, dated = False, {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    ehr.upset("file", None, None, lambda reply: Reply(200, reply.body, dated, cut=40), rest)
    pull(site)
    assert ranges(ehr) == [None, "bytes=40-"]
    assert held(site).keys() == ehr.records.keys()
