"""The pass that hashes the files which the rows name, with nothing decoded. A table was hashed when it was cut."""

from zeromean.run.job import Job


def run(job: Job) -> None:
    """With nothing to reuse, each file is hashed as it is decoded, and so is read only once."""
    if job.cache.is_warm:
        hash_files(job)


def hash_files(job: Job) -> None:
    if job.source.file_columns and job.hashes is None:
        from zeromean.run import decode

        job.hashes = list(job.engine.map("hash", decode.hash_piece, decode.pieces_of(job)))
