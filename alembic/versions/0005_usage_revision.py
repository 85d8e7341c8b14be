"""A write of a problem's usage gives its answers a new revision, so readers who follow that see both."""

from alembic import op

revision = "0005"
down_revision = "0004"

_TOUCH = """
    UPDATE answer_clock SET revision = revision + 1;
    UPDATE answers SET revision = (SELECT revision FROM answer_clock)
        WHERE soc = NEW.soc AND problem = NEW.problem;
"""


def upgrade() -> None:
    # BEFORE INSERT fires for an upsert too, and takes the clock before any row, as writers of answers do.
    trigger = "CREATE TRIGGER touch_answers BEFORE INSERT ON usage FOR EACH ROW"
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{trigger} BEGIN {_TOUCH} END")
        return
    body = f"$$ BEGIN {_TOUCH} RETURN NEW; END $$"
    op.execute(f"CREATE FUNCTION touch_answers() RETURNS trigger LANGUAGE plpgsql AS {body}")
    op.execute(f"{trigger} EXECUTE FUNCTION touch_answers()")
