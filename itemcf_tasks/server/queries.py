"""What a request may ask, and its limits.

The routes parse their queries with these models. Leaving that to FastAPI takes several times as long as a look-up.
"""

from functools import cache
from typing import Annotated, Any, Self, get_origin
from urllib.parse import parse_qs

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError, field_validator

from itemcf_tasks.settings.rules import split_condition

MOST_ITEMS = 1000  # in an answer, and in each list of a request
MOST_CONDITIONS = 20


class Query(BaseModel, frozen=True):
    count: int | None = Field(None, ge=1, le=MOST_ITEMS, description="The length of the list.")
    exclude: tuple[str, ...] = Field((), max_length=MOST_ITEMS, description="Items to leave out.")
    only: tuple[Annotated[str, Field(pattern="^[^=]+=.")], ...] = Field(
        (), max_length=MOST_CONDITIONS, description="COLUMN=VALUE or COLUMN=VALUE,VALUE, of the catalogue."
    )

    @field_validator("only")
    @classmethod
    def _check_columns(cls, conditions: tuple[str, ...]) -> tuple[str, ...]:
        if len(dict(map(split_condition, conditions))) < len(conditions):
            raise ValueError("a column is named twice: list its values together, as in genres=Comedy,Drama")
        return conditions

    @property
    def by_column(self) -> dict[str, str]:
        return dict(map(split_condition, self.only))

    @classmethod
    def parse(cls, query_string: bytes) -> Self:
        given = parse_qs(query_string.decode(errors="replace"), keep_blank_values=True)
        repeatable = _repeatable(cls)
        try:
            return cls.model_validate(
                {name: values if name in repeatable else values[-1] for name, values in given.items()}
            )
        except ValidationError as error:
            faults = error.errors(include_url=False, include_context=False, include_input=False)
            raise RequestValidationError([{**fault, "loc": ("query", *fault["loc"])} for fault in faults]) from None

    @classmethod
    def openapi(cls) -> dict[str, Any]:
        schema = cls.model_json_schema()
        parameters = [
            {"name": name, "in": "query", "required": name in schema["required"], "schema": own}
            for name, own in schema["properties"].items()
        ]
        return {"parameters": parameters, "responses": {"422": {"description": "The request is wrong."}}}


class UserQuery(Query, frozen=True):
    id: str = Field(description="The user, who need not be known.")
    recent: tuple[str, ...] = Field(
        (), max_length=MOST_ITEMS, description="What the visitor has had since the run, the oldest first."
    )


class ItemQuery(Query, frozen=True):
    id: str = Field(description="The item.")


class BasketQuery(Query, frozen=True):
    item: tuple[str, ...] = Field(max_length=MOST_ITEMS, description="The basket's items.")


@cache
def _repeatable(query: type[Query]) -> set[str]:
    return {name for name, field in query.model_fields.items() if get_origin(field.annotation) is tuple}
