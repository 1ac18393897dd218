"""A path tracer

Each pixel follows rays that bounce among balls of chalk, metal and glass until they reach a lamp
or the sky. Soft shadows, reflections and the bright spot under the glass all come from that.

The loops and branches differ from ray to ray, and the picture is one launch. The checks are
two scenes whose brightness is known exactly.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import pystream as ps

m = ps.compile("""
    #include "random.br"

    enum { CHALK, METAL, GLASS, LAMP };
    struct Ball { float3 centre; float radius; float3 colour; int kind; };

    // How far the ray goes before it meets the ball.
    float meet(Ball ball, float3 p, float3 ray) {
        float3 to = ball.centre - p;
        float along = dot(to, ray);
        float chord = sqrt(along * along - dot(to, to) + ball.radius * ball.radius);  // NaN: a miss
        if (along - chord > 1e-3) return along - chord;
        return along + chord > 1e-3 ? along + chord : INFINITY;
    }

    float3 bounce(int kind, float3 ray, float3 normal, out Random r) {
        if (kind == CHALK) {
            float z = 2 * random_uniform(r) - 1, turn = 2 * M_PI * random_uniform(r);
            return normalize(normal + float3(sqrt(1 - z * z) * float2(cos(turn), sin(turn)), z));
        }
        float c = dot(ray, normal), ratio = c < 0 ? 1 / 1.5 : 1.5;
        float through = 1 - ratio * ratio * (1 - c * c), gloss = 0.04 + 0.96 * pow(1 - abs(c), 5);
        if (kind == METAL || through < 0 || random_uniform(r) < gloss) return ray - 2 * c * normal;
        return ratio * ray + (copysign(sqrt(through), c) - ratio * c) * normal;
    }

    float3 follow(Ball balls[], float3 sky, float3 p, float3 ray, out Random r) {
        float3 tint = 1;
        for (int bounces = 0; bounces < 16; bounces++) {
            Ball hit = {.colour = 0.7, .kind = CHALK};  // The floor, unless a ball is nearer.
            float nearest = ray.y < 0 ? -p.y / ray.y : INFINITY;
            for (int i = 0; i < extent(balls, 0); i++) {
                float far = meet(balls[i], p, ray);
                if (far < nearest) { nearest = far; hit = balls[i]; }
            }
            if (isinf(nearest)) return tint * sky;
            tint *= hit.colour;
            if (hit.kind == LAMP) return tint;
            p += nearest * ray;
            float3 normal = hit.radius ? normalize(p - hit.centre) : float3(0, 1, 0);
            ray = bounce(hit.kind, ray, normal, r);
        }
        return 0;
    }

    kernel void render(Ball balls[], float3 sky, float3 eye, float3 aim<>, float blur, int rays,
                       out float3 light<>) {
        Random r = random_start(1, position());
        light = 0;
        for (int i = 0; i < rays; i++) {
            float3 jitter = float3(random_uniform(r), random_uniform(r), 0.5) - 0.5;
            light += follow(balls, sky, eye, normalize(aim + blur * jitter - eye), r) / rays;
        }
    }
""")
CHALK, METAL, GLASS, LAMP = range(4)


def render(balls, sky, eye, aims, blur, rays):
    return m.render(np.array(balls, m.dtype("Ball")), sky, eye, aims, blur, rays)


# Under a lamp of radius 1 at height 2, the floor's brightness falls as 2 / distance**3.
spots = np.array([[(x, 0, 0)] * 500 for x in (0, 1, 2)], "float32")
seen = render([((0, 2, 0), 1, 1, LAMP)], (0, 0, 0), (0, 1, -5), spots, 0, 500).mean(axis=(1, 2))
np.testing.assert_allclose(seen, 0.7 * 2 / np.hypot([0, 1, 2], 2) ** 3, rtol=0.03)

# A glass ball is a lens of focal length 1.5. Each of its two faces lets 96% through.
lens = [((0, 9, 0), 1, 1, GLASS), ((0, 9, 3), 0.02, 1, LAMP)]
seen = render(lens, (0, 0, 0), (0, 9, -3), (0.1, 9, 0), 0, 20_000)
np.testing.assert_allclose(seen, 0.96**2, rtol=0.01)

height = int(sys.argv[1]) if sys.argv[1:] else 400
y, x = np.mgrid[1 : -1 : height * 1j, -1.5 : 1.5 : height * 1.5j]
aims = np.stack([2.3 * x, 0.8 + 2.3 * y, 0 * x], axis=-1)
scene = [
    ((-8, 11, 2), 5, (7.5, 6.4, 4.8), LAMP),
    ((0.1, 1, 0), 1, 1, GLASS),
    ((1.9, 1.2, 2.2), 1.2, (0.95, 0.75, 0.4), METAL),
    ((-2, 1, 1.4), 1, (0.85, 0.15, 0.1), CHALK),
    ((-1.4, 0.4, -1.5), 0.4, (0.9, 0.9, 0.9), METAL),
    ((2, 0.5, -0.8), 0.5, (0.05, 0.35, 0.7), CHALK),
]
light = render(scene, (0.2, 0.27, 0.4), (0, 3.6, -10), aims, 4.6 / height, rays=3 * height)
plt.imsave("path_tracer.jpg", np.clip(light, 0, 1) ** (1 / 2.2))
