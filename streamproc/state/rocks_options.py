"""How RocksDB is tuned."""

from rocksdict import (
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
)


def rocksdb_options(memory_mb: int) -> Options:
    """Half of the memory caches blocks, and half takes writes."""
    memory = memory_mb * 1024 * 1024
    blocks = BlockBasedOptions()
    blocks.set_block_cache(Cache(memory // 2))
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_pin_l0_filter_and_index_blocks_in_cache(True)
    blocks.set_bloom_filter(10, block_based=False)  # most reads ask for a run that is new
    # In parts, since a whole index or filter that does not fit the cache is read for each key.
    blocks.set_index_type(BlockBasedIndexType.two_level_index_search())
    blocks.set_partition_filters(True)
    options = Options(raw_mode=True)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(memory // 4)
    options.set_max_write_buffer_number(2)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_keep_log_file_num(2)
    return options
