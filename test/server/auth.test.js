// Who may reach /mcp.
import { describe, expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { gateway } from "../support/world.js";

const statusWith = async (bay, headers) =>
  (await (await bay.connect("modern")).request("tools/list", {}, { headers })).status;

describe("/mcp", () => {
  shareSetup(async () => {
    return { bay: await gateway({}, { allowHost: ["box.example", "https://app.example"] }) };
  });

  test("accepts the agent token", async ({ bay }) => {
    expect(await statusWith(bay, {})).toBe(200);
  });

  test("accepts the admin token, with the scheme in lower case", async ({ bay }) => {
    expect(await statusWith(bay, { authorization: `bearer ${bay.tokens.admin}` })).toBe(200);
  });

  test("refuses a request without a token", async ({ bay }) => {
    expect(await statusWith(bay, { authorization: undefined })).toBe(401);
  });

  test("refuses a token that only starts like the right one", async ({ bay }) => {
    expect(await statusWith(bay, { authorization: `Bearer ${bay.tokens.agent}x` })).toBe(401);
  });

  test.for(["localhost:1", "[::1]:7420", "BOX.example:80"])("accepts the host %s", async (host, { bay }) => {
    expect(await statusWith(bay, { host })).toBe(200);
  });

  test.for(["evil.example", "localhost.evil.example", "evil.example@localhost"])(
    "refuses the host %s",
    async (host, { bay }) => {
      expect(await statusWith(bay, { host })).toBe(403);
    },
  );

  test.for(["http://localhost:3000", "https://app.example"])("accepts the origin %s", async (origin, { bay }) => {
    expect(await statusWith(bay, { origin })).toBe(200);
  });

  test.for(["https://evil.example", "null", ""])("refuses the origin %j", async (origin, { bay }) => {
    expect(await statusWith(bay, { origin })).toBe(403);
  });
});

describe("--no-auth", () => {
  test("opens /mcp to a request without a token", async () => {
    const bay = await gateway({}, { auth: false });
    expect(await statusWith(bay, { authorization: undefined })).toBe(200);
  });

  test("leaves the REST API closed", async () => {
    const bay = await gateway({}, { auth: false });
    expect((await fetch(`${bay.url}/api/mounts`)).status).toBe(401);
  });

  test("is refused on an address other than loopback", async () => {
    await expect(gateway({}, { auth: false, host: "0.0.0.0" })).rejects.toThrow("loopback");
  });
});
