"""Why a request cannot be answered, in words for the person who made it."""


class Problem(Exception):
    status = 400

    def __init__(self, heading: str, advice: str) -> None:
        super().__init__(f"{heading}. {advice}")
        self.heading = heading
        self.advice = advice


class Missing(Problem):
    status = 404


class Forbidden(Problem):
    status = 403


class Unreadable(Problem):
    status = 500
