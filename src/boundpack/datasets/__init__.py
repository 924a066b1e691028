"""Work on whole datasets: joining, compressing, comparing and advising."""
