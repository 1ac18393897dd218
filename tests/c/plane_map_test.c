// Maps from a view's indices to those of the plane that it was cut from.
#include "runtime/shape/plane_map.h"

#include "check.h"

static const ps_plane whole = {PS_F32, 2, 400, {10, 20}, {20, 1}};

static ps_plane cut(int row, int column, int rows, int columns, int step) {
    return (ps_plane){PS_F32, 2, 400 + 4 * (20 * row + column), {rows, columns}, {20, step}};
}

static void check_views_inside(void) {
    ps_plane_map map;
    ps_plane view = cut(2, 3, 8, 9, 2);
    CHECK(ps_find_plane_map(&view, &whole, true, &map));
    CHECK(map.from[0] == 0 && map.step[0] == 1 && map.shift[0] == 2);
    CHECK(map.from[1] == 1 && map.step[1] == 2 && map.shift[1] == 3);
    view = cut(0, 19, 10, 1, 1);
    CHECK(ps_find_plane_map(&view, &whole, true, &map));
    CHECK(map.from[1] == -1 && map.shift[0] == 0 && map.shift[1] == 19);
}

static void check_other_views(void) {
    ps_plane_map map;
    ps_plane straddling = cut(1, -1, 5, 20, 1), reversed = cut(0, 19, 10, 20, -1);
    ps_plane transposed = {PS_F32, 2, 400, {20, 10}, {1, 20}};
    CHECK(!ps_find_plane_map(&reversed, &whole, true, &map));
    CHECK(!ps_find_plane_map(&transposed, &whole, true, &map));
    CHECK(!ps_find_plane_map(&straddling, &whole, true, &map));
    CHECK(ps_find_plane_map(&straddling, &whole, false, &map));
    CHECK(map.shift[0] == 1 && map.shift[1] == -1);
}

int main(void) {
    check_views_inside();
    check_other_views();
    return check_status();
}
