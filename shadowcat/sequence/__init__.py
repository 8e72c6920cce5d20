"""The order of delivery: what an examinee has been shown, and what may come next."""
