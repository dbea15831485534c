"""A small warehouse. Each event stands beside its SQL, so that every answer can be read off."""

import time

from tests.support.statements import DAY_S, hive, spark, table

NOW_S = int(time.time())


def days_ago(days):
    return NOW_S - days * DAY_S


ORDERS = ["id", "customer", "amount", "status", "coupon", "note", "fax"]
CUSTOMERS = ["id", "country", "email", "phone"]

EVENTS = [
    # CREATE TABLE shop.orders (...) LOCATION 's3://lake/wh/orders', and two more tables
    spark(
        "load",
        [],
        [
            table("wh/orders", symlink="shop.orders", schema=ORDERS),
            table("shop.customers", schema=CUSTOMERS),
            table("shop.clicks", schema=["url", "agent"]),
        ],
        time_s=days_ago(200),
    ),
    hive(
        """INSERT OVERWRITE TABLE mart.revenue
           SELECT c.country, sum(o.amount) AS total
           FROM shop.orders o JOIN shop.customers c ON o.customer = c.id
           WHERE o.status = 'paid' GROUP BY c.country""",
        {
            "mart.revenue.country": ["shop.customers.country"],
            "mart.revenue.total": ["shop.orders.amount"],
        },
        ["shop.orders.customer", "shop.customers.id", "shop.orders.status"],
        time_s=days_ago(2),
    ),
    # INSERT OVERWRITE mart.board SELECT sum(total) AS grand FROM mart.revenue
    spark(
        "board",
        ["mart.revenue"],
        [table("mart.board", {"grand": [("mart.revenue", "total")]})],
        time_s=days_ago(1),
    ),
    # INSERT OVERWRITE mart.promo SELECT coupon AS code FROM parquet.`s3://lake/wh/orders`
    spark(
        "promo",
        ["wh/orders"],
        [table("mart.promo", {"code": [("wh/orders", "coupon")]})],
        time_s=days_ago(120),
    ),
    # spark.table("shop.clicks").rdd.map(...).toDF().write.saveAsTable("mart.sessions")
    spark("sessions", ["shop.clicks"], ["mart.sessions"], time_s=days_ago(3)),
    # spark.table("mart.sessions").show()
    spark("notebook", ["mart.sessions"], time_s=days_ago(4)),
    hive(
        "SELECT grand FROM mart.board",
        {"grand": ["mart.board.grand"]},
        user="ceo",
        time_s=days_ago(1),
    ),
    hive(
        "SELECT note FROM shop.orders",
        {"note": ["shop.orders.note"]},
        user="support",
        time_s=days_ago(5),
    ),
    hive(
        "SELECT email FROM shop.customers",
        {"email": ["shop.customers.email"]},
        user="marketing",
        time_s=days_ago(150),
    ),
    hive(
        "SELECT count(*) FROM shop.customers",
        {"_c0": ["shop.customers"]},
        user="monitor",
        time_s=days_ago(1),
    ),
    # Without these, the older events would be strays, and not a time that was watched.
    *(spark("heartbeat", [], time_s=days_ago(days)) for days in range(20, 200, 20)),
]
