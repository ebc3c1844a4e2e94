"""The state of the default encoder's installation, and the encoder's file. An existing site keeps its model."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("site", sa.Column("encoder_state", sa.Text, nullable=False, server_default="upgraded"))
    op.add_column("site", sa.Column("encoder_error", sa.Text))
    op.create_table(
        "encoder_chunks",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("chunk_index", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
