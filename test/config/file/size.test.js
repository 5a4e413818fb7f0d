import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { fixture, smallHeapDaemon } from "../../support/world.js";

const MiB = 2 ** 20;

describe("the default limit on a config file", () => {
  shareSetup(async () => {
    const bay = await smallHeapDaemon({});
    const padded = (name, size) => JSON.stringify({ [name]: fixture() }).padEnd(size);
    bay.configure(padded("fits", MiB));
    const fitting = (await bay.listing()).global;
    bay.configure(padded("over", MiB + 1));
    return { fitting, over: (await bay.listing()).global };
  });

  test("admits 1 MiB", ({ fitting }) => {
    expect(fitting.error).toBeUndefined();
  });

  test("refuses one more byte, which leaves the last good entries", ({ over }) => {
    expect(over).toMatchObject({
      error: expect.stringContaining("1 MiB (--max-config)"),
      servers: [{ name: "fits" }],
    });
  });
});
