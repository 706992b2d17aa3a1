"""Have pytest explain the failed assertions in `asking` too."""

import pytest

pytest.register_assert_rewrite("tests.release.asking")
