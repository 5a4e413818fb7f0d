// The token and host checks of every route that the OpenAPI document lists.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import supertest from "supertest";
import { describe, expect, test } from "vitest";
import { createGateway } from "../../src/index.ts";
import { shareSetup } from "../support/setup.js";
import { gateway } from "../support/world.js";

/** Runs before any test is declared, so it cleans up by itself. */
async function documentedRoutes() {
  const home = mkdtempSync(join(tmpdir(), "patchbay-"));
  const own = await createGateway({ home, port: 0, logLevel: "silent", env: {} });
  try {
    const { body } = await supertest(own.url)
      .get("/api/openapi.json")
      .auth(own.tokens.admin, { type: "bearer" })
      .expect(200);
    return Object.entries(body.paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, { security }]) => ({ method, path, open: security?.length === 0 })),
    );
  } finally {
    await own.close();
    rmSync(home, { recursive: true });
  }
}

const routes = await documentedRoutes();

shareSetup(async () => ({ bay: await gateway({}) }));

test("only the health checks and the login callback are open to everyone", () => {
  expect(
    routes
      .filter(({ open }) => open)
      .map(({ path }) => path)
      .toSorted(),
  ).toEqual(["/healthz", "/oauth/callback", "/readyz"]);
});

describe.for(routes)("$method $path", ({ method, path, open }) => {
  const send = (bay) => supertest(bay.url)[method](path.replace(/{(\w+)}/g, "$1"));

  test(`${open ? "takes" : "refuses"} a request without a token`, async ({ bay }) => {
    expect((await send(bay)).status).toBeOneOf(open ? [200, 400] : [401]);
  });

  test(`${open ? "takes" : "refuses"} the agent token`, async ({ bay }) => {
    expect((await send(bay).auth(bay.tokens.agent, { type: "bearer" })).status).toBeOneOf(open ? [200, 400] : [403]);
  });

  test("refuses a foreign Host header", async ({ bay }) => {
    const response = await send(bay).auth(bay.tokens.admin, { type: "bearer" }).set("host", "evil.example");
    expect(response).toMatchObject({ status: 403, body: { code: "forbidden" } });
  });
});
