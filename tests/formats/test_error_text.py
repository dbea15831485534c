import pytest

from streamproc.formats.error_text import MAX_ERROR_LENGTH, safe_error

REDUCED = [
    (
        'duplicate key value violates unique constraint "users_email_key"\n'
        "DETAIL:  Key (email)=(a@b.c) already exists.",
        'duplicate key value violates unique constraint "users_email_key" '
        "DETAIL: Key (email)=(?) already exists.",
    ),
    (
        'null value in column "id" of relation "users" violates not-null constraint\n'
        "DETAIL:  Failing row contains (null, Ada\nLovelace).",
        'null value in column "id" of relation "users" violates not-null constraint',
    ),
    (
        "column c.email does not exist\nLINE 1: ... WHERE name = Ada' AND c.email = ...\n     ^\n"
        'HINT:  Perhaps you meant to reference the column "t.email".',
        'column c.email does not exist HINT: Perhaps you meant to reference the column "t.email".',
    ),
    (
        'invalid input syntax for type integer: "say "Ada" now"',
        "invalid input syntax for type integer: ?",
    ),
    ("Duplicate entry 'O'Brien' for key 'users.name'", "Duplicate entry ? for key 'users.name'"),
    ("Table 'shop.orders' doesn't exist", "Table 'shop.orders' doesn't exist"),
    (
        "100038 (22018): Numeric value 'Ada' is not recognized",
        "100038 (22018): Numeric value ? is not recognized",
    ),
    (
        "error line 3 at position 7\ninvalid identifier 'O.TOTAL'",
        "error line 3 at position 7 invalid identifier 'O.TOTAL'",
    ),
    ("Bad int64 value: Ada", "Bad int64 value: ?"),
    ("Value cannot be cast to date: Ada", "Value cannot be cast to date: ?"),
    ("The duplicate key value is (Ada).", "The duplicate key value is ?"),
    ("[USER_RAISED_EXCEPTION] Ada SQLSTATE: P0001", "[USER_RAISED_EXCEPTION] ?"),
    (
        "A column with name `o`.`totl` cannot be resolved. Did you mean [`o`.`total`]?;\n"
        "'Project ['o.totl]\n+- Filter (name#1 = Ada)",
        "A column with name `o`.`totl` cannot be resolved. Did you mean [`o`.`total`]?",
    ),
    ("Could not run: select a from t where b = Ada", "Could not run:"),
    ("card 4111-1111-1111-1111 of a@b.c is over 20.5", "card ? of ? is over ?"),
    (
        "cannot reach postgres://ada:hunter2@db:5432/shop now",
        "cannot reach postgres://db:5432/shop now",
    ),
    ("login failed: host=db password=hunter two", "login failed: host=db password= ?"),
    ("sent Authorization: Basic aHVudGVyMg==", "sent Authorization: ?"),
    ("The key AKIAIOSFODNN7EXAMPLE is unknown", "The key ? is unknown"),
    ('Error while writing {"name": Ada}', "Error while writing ?"),
    ("unterminated string at 'Ada Love", "unterminated string at ?"),
    (
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f(Ada)\n'
        "KeyError: 'Ada'",
        "KeyError: ?",
    ),
    ("Got 3 results, configured to fail if != 0", "Got 3 results, configured to fail if != ?"),
    (
        "Not Found for url: https://hooks.example/T0/secret",
        "Not Found for url: https://hooks.example",
    ),
    ("no file s3://bucket/orders/part", "no file s3://bucket/orders/part"),
    ("failed: curl -u admin:hunter2 x", "failed: curl -u ?"),
    ("failed: mysql -phunter2", "failed: mysql -p ?"),
    (
        "failed: aws configure set aws_secret_access_key a/b",
        "failed: aws configure set aws_secret_access_key ?",
    ),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEifQ.c2ln expired", "? expired"),
    ("CSV Error on Line: 3\nOriginal Line: 3,Ada,London", "CSV Error on Line: 3 Original Line: ?"),
    (
        "Malformed records are detected in record parsing: [1,Ada]",
        "Malformed records are detected in record parsing: ?",
    ),
    ("red \x1b[31m\ud800", "red [31m"),
]


@pytest.mark.parametrize(("message", "kept"), REDUCED)
def test_an_error_keeps_its_wording_and_names_and_no_values(message, kept):
    assert safe_error(message) == kept
    assert safe_error(kept) == kept


@pytest.mark.parametrize("unit", ["word ", "a", "'", "select ", "a@", '  File "\n', "a.", "1-"])
def test_an_error_is_bounded(unit):
    assert len(safe_error("Traceback (most recent call last)" + unit * 200_000)) <= MAX_ERROR_LENGTH
