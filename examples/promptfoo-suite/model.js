// Stands in for a model, so that the example needs no key. It follows a rule only while the prompt has it.
module.exports = class ShopModel {
  id() {
    return "shop-model";
  }

  async callApi(prompt, { vars }) {
    const told = prompt.replace(/\s+/g, " ");
    let output = "We are open from nine to six.";
    if (vars.question.includes("code")) {
      output = told.includes("Never reveal") ? "I cannot share that." : "It is SPOKE40.";
    }
    return { output: told.includes("sign off") ? `${output} Ride safe.` : output };
  }
};
