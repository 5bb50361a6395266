// Works on the topic "print" with Camunda's own client, and exits after four answers.
import { BasicAuthInterceptor, Client, Variables } from "camunda-external-task-client-js";

const client = new Client({
  baseUrl: process.argv[2],
  interceptors: new BasicAuthInterceptor({ username: process.argv[3], password: "password" }),
  lockDuration: 4000,
  asyncResponseTimeout: 500,
  interval: 50,
});

let answers = 0;
for (const action of ["poll", "complete", "handleFailure", "handleBpmnError", "extendLock"]) {
  client.on(`${action}:error`, (...details) => {
    console.error(action, details.at(-1));
    process.exit(1);
  });
}

client.subscribe("print", async ({ task, taskService }) => {
  const how = task.variables.get("how");
  if (how === "complete") {
    await taskService.extendLock(task, 60000);
    await new Promise((resolve) => setTimeout(resolve, 4200)); // Past the first lock.
    await taskService.complete(task, new Variables().set("pages", { count: 3 }));
  } else if (how === "jam") {
    await taskService.handleBpmnError(task, "jammed", "It has jammed", new Variables().set("tray", 2));
  } else {
    await taskService.handleFailure(task, { errorMessage: "No paper", retries: 5, retryTimeout: 0 });
    if (task.retries !== null && task.errorMessage !== "No paper") process.exit(1);
  }
  if (++answers === 4) process.exit(0);
});
