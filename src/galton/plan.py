"""Every choice that galton makes by size. Each picks a route; none may change an answer beyond the stated precision."""

import math
import sys

from galton.errors import DataError

# Precision. Where a pass takes next to no time, solvers go on to more digits than these promise.

EXACT = 2e-6  # the last step of a fit moves no mean by this much of its size
PENALISED = 1e-8  # the KKT conditions of a fit hold to this share of a row's typical score
PATH, FOLD = 1e-5, 3e-4  # for a picture, and for choosing alpha: far below the noise of the folds themselves


def newton_tolerance(n_rows: int) -> float:
    return EXACT / 20 if curvature_is_cheap(n_rows) else EXACT


def kkt_tolerance(promised: float, n_values: float, width: int = 0) -> float:
    """In each pass, a coefficient takes as much work as ten of the design's values."""
    return promised * 1e-4 if n_values + 10 * width <= 1_000_000 else promised


def refines_least_squares(n_cells: int) -> bool:
    """In extra precision, to every digit that the data allows."""
    return n_cells <= 20_000


# Blocks and threads

BLOCK_CELLS = 409_600  # fits in cache, yet dwarfs the cost of the Python that handles it
PART_ROWS = 131_072
STACKED_ROWS = 512  # in each small product of a Gram matrix
TILE_CELLS = 2_000_000  # in a temporary array that has many values for each row


def is_small(n_rows: int, n_columns: int) -> bool:
    return n_rows * (n_columns + 8) < BLOCK_CELLS


def part_rows(n_rows: int, n_columns: int) -> int:
    """Small inputs stay on one thread. Others make a multiple of four parts, which threads can share evenly.

    Each costs some Python in every pass, so only a million cells repay one, and past 32 of them they grow.
    """
    if is_small(n_rows, n_columns):
        return max(n_rows, 1)
    n_worthwhile = min(n_rows * (n_columns + 8) // 1_000_000, n_rows // 2048, 16)
    n_long = 4 * math.ceil(n_rows / min(max(4 * PART_ROWS, n_rows / 8), 32 * PART_ROWS))
    return math.ceil(n_rows / max(n_long, 1 << max(n_worthwhile.bit_length() - 1, 0)))


def block_rows(n_dense: int, summary_cells: int) -> int:
    """Few enough to stay in cache, and enough to outweigh the summary that each block of coded columns makes."""
    rows = min(max(BLOCK_CELLS // max(n_dense, 1), min(4 * n_dense, 2048) if n_dense <= 2048 else 256), PART_ROWS)
    return max(rows - rows % STACKED_ROWS * (rows > 4 * STACKED_ROWS), summary_cells // 20)


def piece_rows(n_columns: int) -> int:
    """Of a long matrix that a product takes at a time."""
    return max(BLOCK_CELLS // 3 // (n_columns + 1), n_columns)


def coded_block_rows(n_dense: int, block_rows: int) -> int:
    """For a table in memory. Encoding a narrow one is many calls on few numbers."""
    return max(block_rows, 2 * PART_ROWS) if n_dense <= 8 else block_rows


def fewest_sparse_rows(n_rows: int, n_values: int, width: int, block_rows: int) -> int:
    """In a part. With too many columns for a Gram matrix, its values need only outweigh a gradient."""
    n_parts = 2 * (n_values // (2 * max(4 * width, COMPILE_ABOVE + 50_000))) if width > MAX_FREE else 0
    return min(block_rows, math.ceil(n_rows / max(n_parts, 1))) if n_parts else block_rows


def shuffled_parts(n_rows: int, block_rows: int) -> int:
    """Each block may send rows to each part, so their number is bounded."""
    return min(max(n_rows // block_rows, 1), 256)


def threshold_rows(n_thresholds: int) -> int:
    """In a block. Each row's Jacobian has an entry for every class and threshold."""
    return 4_000_000 // n_thresholds**2 if n_thresholds else sys.maxsize


def in_one_block(n_rows: int, n_columns: int) -> bool:
    """For a copy of some columns, which is quicker without threads."""
    return n_rows * (n_columns + 8) <= 1_000_000


def imports_while_reading(n_rows: int) -> bool:
    return n_rows >= 200_000


def piece_bytes(memory: int) -> int:
    """The reader and each thread hold a few pieces at a time. The thread count is left out, so no result needs it."""
    return min(max(memory // 16, 1 << 16), 1 << 26)


def fuses(n_rows: int, n_dense: int, n_sparse: int) -> bool:
    """Whether a compiled pass repays loading Numba, which the Gram matrix of sparse columns needs anyway."""
    return n_rows >= 50_000 if n_sparse else n_rows * (n_dense + 8) >= 25_000_000


def packs(n_dense: int) -> bool:
    """Whether that pass's own Gram matrix is quicker than BLAS's."""
    return n_dense <= 160


def blas_shares_sums(n_rows: int, width: int) -> bool:
    return n_rows > 10_000 or (n_rows * width > 10_000 and n_rows * width**2 > 1_000_000)


def fits_at_once(n_rows: int, n_columns: int) -> int:
    """How many small fits to solve together, so that they stay in cache; 0 if they are quicker one by one."""
    return 2 * BLOCK_CELLS // (n_rows * (n_columns + 8)) if n_columns <= 40 and n_rows * n_columns**2 <= 1e6 else 0


# Devices

DEVICE_CELLS = 2**27  # in a block: a gigabyte, which dwarfs the cost of starting its kernels and of waiting for them
MOST_SPARSE_ON_DEVICE = 1_000  # columns, which a device holds as dense ones


def device_rows(n_columns: int, n_classes: int = 1) -> int:
    return max(DEVICE_CELLS // (n_columns + 16 * n_classes), 1)


def device_part_blocks(n_columns: int, n_classes: int) -> int:
    """That go together in a pass which copies no columns, and holds a few values for each row and pair of classes."""
    return max(DEVICE_CELLS // 4 // n_classes**2 // device_rows(n_columns, n_classes), 1)


def device_batch_rows(n_columns: int) -> int:
    """In each of the many products that make a Gram matrix. One long product would leave most of a GPU idle."""
    return 32 * max(n_columns, 64)


# The form of a design

ABSORB_ABOVE = 500  # levels of a factor that is kept as a diagonal
SPARSE_BORDER_ABOVE = 20_000_000  # its products with the other columns
COMPILE_ABOVE = 200_000  # sparse values in a block, for which a product repays loading Numba


def expands(n_rows: int, n_stored: int, width: int) -> bool:
    """Whether factors are quicker as plain dummies."""
    return n_rows * n_stored <= BLOCK_CELLS and n_rows * width**2 <= 1e8


def multiplies_in_strips(n_values: int, n_columns: int, width: int) -> bool:
    """For a sparse matrix so wide, times so many columns."""
    return n_columns >= 4 and n_values * n_columns >= 10 * COMPILE_ABOVE and n_values > 2 * width


def copies_sparse_columns(n_chosen: int, n_sparse: int) -> bool:
    """For a fit of a few among very many. A Gram matrix would else visit every pair of values in a row."""
    return n_sparse > MAX_FREE and n_chosen <= ABSORB_ABOVE


def rank_panel(n_rows: int, width: int) -> int:
    """How many more columns to judge at a time. No more than `n_rows` of them all can be independent."""
    return max(n_rows, 250) if width > 2 * n_rows + 500 else width


def most_suspects(width: int) -> int:
    """How many nearly dependent columns to look into at a time. Each takes a dense column, and a vector of `width`."""
    return max(32, 4_000_000 // width) if width > MAX_FREE else width


def tabulates(n_values: int) -> bool:
    """Whether a special function is quicker from a table."""
    return n_values > 1_000


# Steering Newton

SAMPLE_STRIDE = 10


def curvature_is_cheap(n_rows: int) -> bool:
    """It costs little more than a gradient."""
    return n_rows < 15_000


def curvature_is_narrow(width: int) -> bool:
    """It takes less than three gradients."""
    return width <= 24


def curvature_is_costly(n_dense: int) -> bool:
    """It takes as long as ten gradients or more."""
    return n_dense > 300


def sample_parts(n_rows: int, width: int, row_cells: int) -> int:
    """Into how many parts a sample goes; 0 if it would be too small to steer by."""
    if n_rows < SAMPLE_STRIDE * max(1500, 50 * width):
        return 0
    sampled, per_part = n_rows // SAMPLE_STRIDE, 300_000 // row_cells + 1
    return max(sampled // per_part // 2 * 2, 1 + (sampled > per_part))


def approaches(n_rows: int, width: int, n_dense: int) -> bool:
    """Whether gradients alone are quicker than Newton's steps, on all the rows or on a sample."""
    return curvature_is_costly(n_dense) and 36 * width <= n_rows < 2_000 * width


def n_starts(n_rows: int, width: int) -> int:
    """For a likelihood with several peaks, of which few rows make the most."""
    return min(max(2_000_000 // (n_rows * (width + 40)), 5), 24)


def searches_around_peak(n_rows: int, width: int) -> bool:
    """Whether there are so few rows that giving up one or two of them can make another peak."""
    return n_rows <= 100 * width and width <= 30


def slight_move(n_rows: int) -> float:
    """A squared step, in standard errors, after which the drift of smooths' weights needn't be summed again."""
    return (n_rows / 500_000) ** 4 if n_rows >= 250_000 else 0.0


def traces_coefficients(width: int) -> bool:
    return width <= 2_000


def guides_profile(n_rows: int) -> bool:
    """Whether the fit's own curvature steers its many refits."""
    return n_rows >= 2_000


# Stochastic gradient descent

WINDOW_CELLS = 8_000_000  # how much of a source that is not in memory is shuffled together
LONG_EPOCH = 200_000  # rows


def most_epochs(n_rows: int) -> int:
    return min(100_000, max(100, int(2e9 / n_rows)))


def n_walks(n_rows: int, width: int) -> int:
    """That share a shuffled epoch, and are averaged."""
    return 2 if n_rows > max(4_000 * width, LONG_EPOCH) else 1


# Random effects

FEW_LEVELS = 50  # below which the likelihood may have several peaks


def starts_variances_once(fewest_levels: int, n_rows: int, n_effects: int) -> bool:
    return fewest_levels >= FEW_LEVELS or n_rows >= 5_000 or n_effects >= 2_000


# Absorbed effects


def compiles_levels(n_rows: int) -> bool:
    return n_rows > COMPILE_ABOVE


def tabulates_densely(n_cells: int, n_rows: int) -> bool:
    return n_cells <= 2 * n_rows + 10_000


def factorises_densely(n_levels: int) -> bool:
    """Those beyond the largest factor's."""
    return n_levels <= 600


def forms_complement(n_levels: int, n_products: int, n_rows: int) -> bool:
    """Whether their equations are quicker as a matrix than as products with the factors' tables."""
    return factorises_densely(n_levels) or n_products <= 3 * n_rows


def factorises_sparsely(n_products: int, n_rows: int) -> bool:
    return n_products <= 30 * n_rows + 10_000_000


def sways_at_once(n_rows: int) -> int:
    """How many estimates' errors to solve for together. Each takes a value for every row."""
    return min(10_000_000 // n_rows, 64)


def n_stripes(n_effects: int) -> int:
    """Of the crossed random effects' matrix, for threads to share."""
    return min(n_effects // 300 * 2, 16) or 1


# The bootstrap


def batches_replicates(n_rows: int, width: int) -> bool:
    """Whether to hold the product of every pair of columns, which makes many curvatures one matrix product."""
    return 0 < width <= 40 and n_rows * width * (width + 5) / 2 * 8 <= WORKING_BYTES


def batch_of(n_rows: int) -> int:
    """Replicates whose arrays stay in cache."""
    return min(max(60_000 // n_rows, 4), 256)


# Penalties

COMMONEST_COLUMNS = 600  # of a wide ridge, which its steps by rows take exactly
WIDEST_GRAM = 1_200
WIDEST_LASSO_GRAM = 3_000  # without a Gram matrix, finding the zeros takes many passes


def is_matrix_free(width: int, lasso: bool, memory: float) -> bool:
    too_large = CURVATURE_COPIES * 8 * width * width > max(memory, WORKING_BYTES)
    return too_large or width > (WIDEST_LASSO_GRAM if lasso else WIDEST_GRAM)


def sweeps_columns(n_rows: int, n_dense: int, n_sparse: float, gram_price: float, memory: float) -> bool:
    """Whether a lasso is quicker on a copy of the design by columns. A row holds so many values of each kind."""
    has_room = 40 * n_rows * (n_dense + n_sparse) <= max(memory, WORKING_BYTES)
    return has_room and n_sparse > (n_dense - 1) / 2 and gram_price > 10


def sweeps_rows(n_rows: int, width: int, n_sparse: float, memory: float) -> bool:
    """Whether a ridge may be quicker on a copy of the design, a row at a time. A row holds so many values."""
    return COMPILE_ABOVE < n_rows * n_sparse <= max(memory, WORKING_BYTES) / 40 and n_rows <= width


def spans_rows(n_rows: int, width: int, memory: float) -> bool:
    """Whether the design can be factorised as a dense one: within a minute or so, or at a fixed cost for each row."""
    short = min(n_rows, width)
    return (n_rows * width * short <= 5e11 or width <= 3_000) and holds_copy(2 * short * width, memory)


def multiplies_rows(n_rows: int, n_dense: int) -> bool:
    """Whether a ridge is quicker on the inner products of its rows."""
    return 2 * n_rows <= n_dense and n_rows <= 3_000 and n_dense > 200


def holds_copy(n_cells: int, memory: float) -> bool:
    return 32 * n_cells <= max(memory, WORKING_BYTES)


def folds_at_once(n_values: float, width: int, n_alphas: int, memory: float) -> int:
    """Each has its own rows, path and curvature. Small ones would only wait for the GIL."""
    needed = 40 * n_values + 8 * width * (n_alphas + 30) + CURVATURE_COPIES * 8 * min(width, WIDEST_LASSO_GRAM) ** 2
    return max(int(min(memory / 2, 4e9) // needed), 1) if n_values > COMPILE_ABOVE else 1


def steers_by_class(n_predictors: int, gram_price: float) -> bool:
    """Whether each class's own Gram matrix, with conjugate gradients, is quicker than those of all pairs."""
    return n_predictors > 2 and gram_price > 60


def packs_pairs(n_classes: int, width: int, n_sparse: int) -> bool:
    """Whether the Gram matrices of all pairs of classes are quicker as one product."""
    return n_classes >= 16 and width <= 2 * n_classes and (not n_sparse or width <= 40)


def class_grams_price(n_rows: int, n_dense: int, n_sparse: float, n_columns: int, runs: int, memory: float) -> float:
    """Of inverting each predictor's own Gram matrix, in products with the curvature. Infinite if it can't pay."""
    n_values, cells = n_rows * (n_dense + n_sparse), runs * n_columns**2
    if n_columns**2 > 2 * n_values or CURVATURE_COPIES * 8 * cells > max(min(memory, 2e9), WORKING_BYTES):
        return math.inf
    grams = n_rows * (n_dense**2 + 30 * n_sparse * (n_dense + n_sparse)) + 3 * n_columns**3
    return 8 + grams / (n_rows * ((4 + 16 / runs) * n_dense + 60 * n_sparse + 100))


def climbs_down(n_columns: int) -> bool:
    """A lasso on many columns admits too many of them if it is started far away."""
    return n_columns > 64


def screens(row_values: float, width: int, n_columns: int, n_chosen: int) -> bool:
    """Whether to work on a copy of the chosen columns."""
    return (row_values > 64 or width > 600) and 0 < n_chosen <= n_columns / (3 if n_columns < 2000 else 1.5)


# Naming the terms that separate


def searches_separation_again(n_rows: int, width: int) -> bool:
    return width <= 300 and n_rows <= 100_000


def finds_fewest_terms(n_rows: int, width: int, n_terms: int) -> bool:
    return width <= 300 and n_rows * width * n_terms <= 5e7


def finds_fewest_runaways(n_rows: int, n_terms: int) -> bool:
    """In a model of counts and their zeros, where each term takes a search for the highest peak."""
    return n_rows * n_terms <= 100_000


# Limits

MAX_FREE = 10_000  # coefficients without a penalty, besides those of the largest factor
MAX_BORDER_CELLS = 250_000_000
CURVATURE_COPIES = 6
WORKING_BYTES = 50_000_000  # which any budget is taken to allow


def may_lack_room(width: int) -> bool:
    return CURVATURE_COPIES * 8 * width * width > WORKING_BYTES


def maps_rows(n_rows: int, width: int, n_factors: int, memory: float) -> bool:
    """Absorbed effects tie every row to the others, so all are at hand at once: in memory, or else in mapped files."""
    return 8 * n_rows * (3 * width + n_factors * (n_factors + 1) + 14) > max(memory, WORKING_BYTES)


def require_room(n_free: int, n_absorbed: int, memory: float = math.inf) -> None:
    """Rows can be streamed, but the curvature is held whole, a few copies at a time."""
    if n_free > (limit := min(MAX_FREE, MAX_BORDER_CELLS // max(n_absorbed, 1))):
        besides = f" besides those of its largest factor ({n_absorbed:,})" if n_absorbed else ""
        raise DataError(
            f"The model has {n_free:,} coefficients{besides}; without a penalty the limit is {limit:,}. "
            "Use fewer terms or levels, or a penalty (alpha=)."
        )
    if (needed := CURVATURE_COPIES * 8 * n_free * (n_free + n_absorbed)) > max(memory, WORKING_BYTES):
        raise DataError(
            f"With {n_free + n_absorbed:,} coefficients, however the rows are read, the fit needs about "
            f"{needed / 1e6:,.0f} MB of memory, which is over the budget of {memory / 1e6:,.0f} MB. "
            "Raise memory= (--memory), or use fewer terms or levels, or a penalty (alpha=)."
        )
