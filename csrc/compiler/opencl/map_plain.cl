// One work-item for each of the args.tasks positions.
PS_ENTRY(ps_map) {
    PS_BEGIN;
    ps_index at[PS_RANK];
    ps_locate(ps_work_item(), count, 0, PS_RANK, at);
#ifdef PS_SHARED_WORDS
    __local ulong shared[PS_SHARED_WORDS + 1];
    for (int i = get_local_id(0); i < PS_SHARED_WORDS; i += get_local_size(0))
        shared[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    ps_single(PS_PASS, at, (__local uchar *)shared);
#else
    if (ps_work_item() < args.tasks)
        ps_single(PS_PASS, at);
#endif
}
