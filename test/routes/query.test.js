import { expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { gateway } from "../support/world.js";

shareSetup(async () => ({ bay: await gateway({}) }));

test.for(["refresh?force=true", "refresh?wait=5", "mount?sessionId=12&start=true"])(
  "POST /api/%s takes its fields from the query",
  async (path, { bay }) => {
    expect(await bay.post(path)).toMatchObject({ status: 200 });
  },
);

test.for([{ force: 1 }, { force: "true" }, { wait: true }])("a body's %j is not converted", async (body, { bay }) => {
  expect(await bay.api("delete", "/api/sessions/any", body)).toMatchObject({ status: 400 });
});
