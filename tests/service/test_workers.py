"""The workers give way to the frame in hand."""

from concurrent.futures import wait

from onboard.service import workers


def test_a_job_begins_only_once_its_frame_is_done(monkeypatch):
    monkeypatch.setattr(workers, "LONGEST_WAIT_S", 60)
    with workers.Workers() as pool:
        with pool.held():
            job = pool.submit(pow, 2, exp=3)
            assert not wait([job], 0.05).done

        with pool.held():  # The next frame does not hold it again.
            assert job.result(10) == 8


def test_a_frame_that_waits_for_its_own_job_is_not_stuck():
    with workers.Workers() as pool, pool.held():
        assert pool.submit(pow, 2, 3).result(10) == 8
