import { createServer } from "node:http";
import { expect, test } from "vitest";
import { Mask } from "../../../src/config/secrets/mask.ts";
import { discover } from "../../../src/transports/oauth/discovery.ts";
import { listenCounting, resolver } from "../../support/network.js";

test.for(["http://127.0.0.1", "http://localhost", "https://inside.test"])(
  "a public server cannot direct discovery to %s",
  async (origin) => {
    const { port, sockets } = await listenCounting(createServer());
    const entry = { launch: { url: "https://server.test/mcp", headers: {} }, mask: new Mask([]) };
    const services = {
      settings: { env: {} },
      lookup: resolver({ "inside.test": ["127.0.0.1"], localhost: ["127.0.0.1"] }),
    };
    const challenge = { metadataUrl: `${origin}:${port}/about`, exposed: true };
    await expect(discover(entry, services, { challenge })).rejects.toThrow(
      "a public server may not point to a private",
    );
    expect(sockets).toEqual([]);
  },
);
