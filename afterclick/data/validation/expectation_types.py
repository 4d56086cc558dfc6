"""The types of expectation that a user's suite may hold. A test checks the verdicts of each."""

# These compare magnitudes, so they read a column of text or flags as numbers, or as times.
ON_MAGNITUDES = {
    "expect_column_max_to_be_between",
    "expect_column_mean_to_be_between",
    "expect_column_median_to_be_between",
    "expect_column_min_to_be_between",
    "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_column_quantile_values_to_be_between",
    "expect_column_stdev_to_be_between",
    "expect_column_sum_to_be_between",
    "expect_column_value_z_scores_to_be_less_than",
    "expect_column_values_to_be_between",
    "expect_column_values_to_not_be_outliers",
    "expect_multicolumn_sum_to_equal",
}

# These load every distinct value of their column.
ON_DISTINCT_VALUES = {
    "expect_column_distinct_values_to_contain_set",
    "expect_column_distinct_values_to_equal_set",
    "expect_column_most_common_value_to_be_in_set",
}

QUERY = "unexpected_rows_expectation"

# What these observe is a count or the table's columns, and never a cell.
ON_COUNTS = {
    "expect_column_proportion_of_non_null_values_to_be_between",
    "expect_column_proportion_of_unique_values_to_be_between",
    "expect_column_to_exist",
    "expect_column_unique_value_count_to_be_between",
    "expect_table_column_count_to_be_between",
    "expect_table_column_count_to_equal",
    "expect_table_columns_to_match_ordered_list",
    "expect_table_columns_to_match_set",
    "expect_table_row_count_to_be_between",
    "expect_table_row_count_to_equal",
    QUERY,
}

SUPPORTED = {
    *ON_MAGNITUDES,
    *ON_DISTINCT_VALUES,
    *ON_COUNTS,
    "expect_column_distinct_values_to_be_in_set",
    "expect_column_pair_values_to_be_equal",
    "expect_column_pair_values_to_be_in_set",
    "expect_column_value_lengths_to_be_between",
    "expect_column_value_lengths_to_equal",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_be_null",
    "expect_column_values_to_be_unique",
    "expect_column_values_to_match_like_pattern",
    "expect_column_values_to_match_like_pattern_list",
    "expect_column_values_to_match_regex",
    "expect_column_values_to_match_regex_list",
    "expect_column_values_to_not_be_in_set",
    "expect_column_values_to_not_be_null",
    "expect_column_values_to_not_match_like_pattern",
    "expect_column_values_to_not_match_like_pattern_list",
    "expect_column_values_to_not_match_regex",
    "expect_column_values_to_not_match_regex_list",
    "expect_compound_columns_to_be_unique",
    "expect_multicolumn_values_to_be_equal",
    "expect_select_column_values_to_be_unique_within_record",
}

_TYPES = "afterclick gives each column its type, and rejects the rows that do not fit."
_ORDER = "the rows of a table have no order here."
_PANDAS = f"Great Expectations cannot evaluate it in SQL. An {QUERY} can do the same."

# Why, where there is more to say than that it is not supported.
UNSUPPORTED = {
    "expect_column_values_to_be_of_type": _TYPES,
    "expect_column_values_to_be_in_type_list": _TYPES,
    "expect_column_values_to_be_increasing": _ORDER,
    "expect_column_values_to_be_decreasing": _ORDER,
    "expect_column_values_to_be_dateutil_parseable": _PANDAS,
    "expect_column_values_to_be_json_parseable": _PANDAS,
    "expect_column_values_to_match_json_schema": _PANDAS,
    "expect_column_values_to_match_strftime_format": _PANDAS,
}
