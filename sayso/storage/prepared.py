"""Statements that run on every request: written in Core, compiled once, run on the driver.

SQLAlchemy spends several times longer around such a statement than SQLite spends in it. The SQL
and the conversion of values are still SQLAlchemy's, and so are the transaction and the errors.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect
from sqlalchemy.exc import DBAPIError

_Convert = Callable[[Any], Any]


class Prepared:
    """An insert or update sets the columns that it is given values for."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._plans: dict[tuple[str, ...], _Plan] = {}

    def all(self, db: Connection, /, **values: Any) -> list[Any]:
        """The rows, as named tuples."""
        return self._execute(db, values)[0]

    def first(self, db: Connection, /, **values: Any) -> Any:
        return next(iter(self._execute(db, values)[0]), None)

    def scalar(self, db: Connection, /, **values: Any) -> Any:
        return next((row[0] for row in self._execute(db, values)[0]), None)

    def run(self, db: Connection, /, **values: Any) -> int:
        """The number of rows changed."""
        return self._execute(db, values)[1]

    def _execute(self, db: Connection, values: Mapping[str, Any]) -> tuple[list[Any], int]:
        dialect = db.dialect
        key = (dialect.driver, dialect.paramstyle, *values)
        if not (plan := self._plans.get(key)):
            plan = self._plans[key] = _Plan(self._statement, dialect, list(values))
        if not db.in_transaction():
            db.begin()
        connection = db.connection
        try:
            cursor = connection.cursor()
            cursor.execute(plan.sql, plan.parameters(values))
            answer = plan.rows(cursor), cursor.rowcount
            cursor.close()
        except dialect.loaded_dbapi.Error as failure:
            if dialect.is_disconnect(failure, connection, None):
                db.invalidate()
            base = dialect.loaded_dbapi.Error
            raise DBAPIError.instance(plan.sql, None, failure, base, dialect=dialect) from None
        return answer


class _Plan:
    def __init__(self, statement: Any, dialect: Dialect, names: list[str]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=names)
        if compiled.post_compile_params:
            raise TypeError("A prepared statement has a fixed number of parameters.")
        self.sql, self._order, self._dialect = compiled.string, compiled.positiontup, dialect
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        if unknown := set(names) - binds.keys():
            raise TypeError(f"The statement takes no {min(unknown)}.")
        self._fixed = {
            name: bind.effective_value for name, bind in binds.items() if not bind.required
        }
        self._to_driver: dict[str, _Convert] = {
            name: convert
            for name, bind in binds.items()
            if (convert := bind.type.dialect_impl(dialect).bind_processor(dialect))
        }
        self._types = [each.type for each in getattr(statement, "exported_columns", ())]
        self._make_row: _Convert | None = None

    def parameters(self, values: Mapping[str, Any]) -> Any:
        given = {**self._fixed, **values}
        for name, convert in self._to_driver.items():
            given[name] = convert(given[name])
        return given if self._order is None else [given[name] for name in self._order]

    def rows(self, cursor: Any) -> list[Any]:
        if self._make_row is None:
            if cursor.description is None:
                return []
            self._make_row = self._row_maker(cursor.description)
        return list(map(self._make_row, cursor.fetchall()))

    def _row_maker(self, description: Any) -> _Convert:
        row: Any = namedtuple("row", [each[0] for each in description], rename=True)  # type: ignore[misc]
        from_driver = {
            index: convert
            for index, (kind, column) in enumerate(zip(self._types, description, strict=False))
            if (
                convert := kind.dialect_impl(self._dialect).result_processor(
                    self._dialect, column[1]
                )
            )
        }
        return partial(_converted, row._make, from_driver) if from_driver else row._make


def _converted(make: _Convert, from_driver: Mapping[int, _Convert], values: Any) -> Any:
    values = list(values)
    for index, convert in from_driver.items():
        values[index] = convert(values[index])
    return make(values)
