import numpy as np
from scipy import optimize


def linear_assignment(cost, valid_rows, valid_columns, maximize=False):
    """For one problem whose valid costs are finite. Among equal totals, the choice is SciPy's."""
    rows, columns = np.flatnonzero(valid_rows), np.flatnonzero(valid_columns)
    chosen = optimize.linear_sum_assignment(np.float64(cost)[np.ix_(rows, columns)], maximize)
    rows, columns = rows[chosen[0]], columns[chosen[1]]
    column_of_row, row_of_column = (np.full(side, -1, np.int32) for side in np.shape(cost))
    column_of_row[rows], row_of_column[columns] = columns, rows
    return column_of_row, row_of_column
