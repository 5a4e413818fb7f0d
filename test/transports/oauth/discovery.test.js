import { createServer } from "node:http";
import { expect, test } from "vitest";
import { discover } from "../../../src/transports/oauth/discovery.ts";
import { dialerWith, listenCounting, remoteEntry } from "../../support/network.js";

test.for(["http://127.0.0.1", "http://localhost", "https://inside.test"])(
  "a public server cannot direct discovery to %s",
  async (origin) => {
    const { port, sockets } = await listenCounting(createServer());
    const dialer = dialerWith({ "inside.test": ["127.0.0.1"], localhost: ["127.0.0.1"] });
    const challenge = { metadataUrl: `${origin}:${port}/about`, exposed: true };
    await expect(discover(remoteEntry(), dialer, { challenge })).rejects.toThrow(
      "a public server may not point to a private",
    );
    expect(sockets).toEqual([]);
  },
);
