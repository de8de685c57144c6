name: controller
