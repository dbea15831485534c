"""Queries of what the ingest stage has stored, with their response structs and endpoints.

`explain_record` says what became of one record, and `lanes` what each lane has counted. `listings`
pages through the watermarks and the unfinished chunks, and `watermark_grid` gives all watermarks
of one source at once. `dead_letters` describes the rejected records.
"""
