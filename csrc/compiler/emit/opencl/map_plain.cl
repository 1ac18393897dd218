// One work-item for each of the args.tasks positions.
PS_ENTRY(ps_map) {
    PS_BEGIN;
    ps_index at[PS_RANK];
    ps_locate(ps_work_item(), count, 0, PS_RANK, at);
#if PS_GROUPS && PS_SHARED_WORDS
    for (int i = get_local_id(0); i < PS_SHARED_WORDS; i += get_local_size(0))
        shared_words[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    PS_VISIT_BINS(ps_clear_bin);
    if (PS_GROUPS || ps_work_item() < args.tasks)
        ps_single(PS_PASS, at);
    PS_VISIT_BINS(ps_flush_bin);
}
