import pytest

from streamproc.model.reports import TablePattern
from streamproc.naming.paimon import may_write


def allowed(tables, **rules):
    return " ".join(table for table in tables.split() if may_write(TablePattern(**rules), table))


def test_patterns_match_whole_names_and_exclusion_wins():
    rules = {"include_tables": "orders.*|users", "exclude_tables": ".*_tmp"}
    assert allowed("orders_a orders_tmp users users2 my_orders", **rules) == "orders_a users"


def test_a_prefix_and_a_suffix_are_taken_off():
    rules = {"prefix": "ods_", "suffix": "_v", "include_tables": "a"}
    assert allowed("ods_a_v ods_a a_v ods_b_v ods_v", **rules) == "ods_a_v"


def test_a_databases_own_prefix_replaces_the_general_one():
    rules = {"prefix": "pre_", "prefix_by_database": (("db_1", "one_"),)}
    assert allowed("one_a pre_a a", **rules) == "one_a pre_a"
    assert allowed("one_a pre_a", include_databases="DB_1", **rules) == "one_a"
    assert allowed("one_a pre_a", exclude_databases="db_1", **rules) == "pre_a"


def test_a_prefix_and_a_suffix_come_from_the_same_database():
    rules = {"prefix_by_database": (("a", "a_"),), "suffix_by_database": (("b", "_b"),)}
    assert allowed("a_t t_b t a_t_b", include_tables="t", **rules) == "a_t t_b t"


def test_a_mapped_table_gets_its_mapped_name_and_no_other():
    rules = {"prefix": "ods_", "renamed": (("a", "alpha"), ("b", "beta")), "exclude_tables": "b"}
    assert allowed("alpha ods_a beta ods_c", **rules) == "alpha ods_c"


def test_unmerged_shards_have_their_database_in_the_name():
    rules = {"merge_shards": False, "include_databases": r"db_\d", "include_tables": "a_b"}
    assert allowed("db_1_a_b db_x_a_b a_b db_1_a", **rules) == "db_1_a_b"


@pytest.mark.parametrize(("sensitive", "expected"), [(True, "Ab"), (False, "ab"), (None, "Ab ab")])
def test_a_name_is_folded_unless_the_catalog_is_case_sensitive(sensitive, expected):
    assert allowed("Ab ab AB", include_tables="Ab", case_sensitive=sensitive) == expected


@pytest.mark.parametrize(
    "databases", [r"shop_\d{4}", r".*_prod", r"[a-z]{3}_\d+", "x|y", r".+_\d\d"]
)
def test_merged_shards_need_some_database_that_passes(databases):
    assert allowed("t", include_databases=databases, exclude_databases="x") == "t"
    assert allowed("t", include_databases=databases, exclude_databases=databases) == ""


@pytest.mark.parametrize("java", [r"\Qa.b\E", r"[a-c&&[^bc]]\.\p{Lower}++"])
def test_javas_syntax_is_understood(java):
    assert allowed("a.b axb b.b", include_tables=java) == "a.b"


@pytest.mark.parametrize("field", ["include_tables", "exclude_tables", "exclude_databases"])
@pytest.mark.parametrize("unusable", ["(", r"\p{javaLowerCase}", "((a{999}){999}){999}"])
def test_a_regex_that_cannot_be_compiled_rules_out_nothing(field, unusable):
    assert allowed("a", **{field: unusable}) == "a"


def test_a_regex_that_runs_too_long_rules_out_nothing():
    names = "a" * 200 + "_ b"
    assert allowed(names, include_tables="(a|aa)+") == names
