"""Where the tests find the checkout and their data."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FIXTURES = CHECKOUT / "tests" / "fixtures"
CAPTURED = FIXTURES / "captured"
"""What real Hive, Spark and Flink emitted for our own jobs."""
SHOP = FIXTURES / "shop"
"""One pipeline on real dbt, Airflow and PostgreSQL, with the right lineage."""
CORPUS = CHECKOUT.parent / "shared" / "corpus"
"""Other projects' events. They are kept beside the checkout, and may be absent."""
